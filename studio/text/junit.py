"""A JUnit report, as CI servers read it."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Case(NamedTuple):
    name: str
    error: str | None = None  # why it has no result, which outranks a failure
    failure: str | None = None


def report(suite: str, cases: Sequence[Case]) -> bytes:
    def element(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
        return ElementTree.SubElement(parent, tag, {k: _NOT_XML.sub("\ufffd", str(v)) for k, v in attributes.items()})

    root = ElementTree.Element("testsuites")
    errors = sum(bool(case.error) for case in cases)
    failures = sum(bool(case.failure) and not case.error for case in cases)
    parent = element(root, "testsuite", name=suite, tests=len(cases), failures=failures, errors=errors)
    for case in cases:
        written = element(parent, "testcase", classname=suite, name=case.name)
        if case.error or case.failure:
            element(written, "error" if case.error else "failure", message=case.error or case.failure)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))
