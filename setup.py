"""Installs the four source folders as subpackages of `swathmap`. Dataflow's --setup_file uses it."""

from setuptools import find_packages, setup

FOLDERS = ("schemas", "models", "transforms", "pipeline")

setup(
    package_dir={f"swathmap.{folder}": folder for folder in FOLDERS},
    packages=[
        f"swathmap.{package}"
        for package in find_packages(include=[*FOLDERS, *(f"{folder}.*" for folder in FOLDERS)])
    ],
    package_data={"": ["bundled/*", "static/*", "templates/*"]},
)
