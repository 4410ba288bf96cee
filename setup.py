"""Installs the source folders as subpackages of `swathmap`, also for Dataflow's --setup_file."""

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
