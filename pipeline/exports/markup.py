"""Builds XML as a tree, so that text can only ever be text."""

from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from .wording import writable


def add(parent: Element, tag: str, text: object = None, /, **attributes: str) -> Element:
    child = ElementTree.SubElement(parent, tag, attributes)
    if text is not None:
        child.text = writable(str(text))
    return child


def save(root: Element, path: Path) -> None:
    ElementTree.indent(root, " ")
    ElementTree.ElementTree(root).write(path, encoding="UTF-8", xml_declaration=True)
