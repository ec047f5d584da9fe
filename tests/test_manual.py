"""The manual's generated pages are current, and its links lead somewhere."""

import re
from urllib.parse import unquote

import pytest

from scripts.write_reference import DOCS, PAGES, renewed
from tests.support import ROOT

MANUAL = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


@pytest.mark.parametrize("page", PAGES)
def test_a_generated_page_says_what_the_code_does(page):
    is_current = (DOCS / page).read_text() == renewed(page)
    assert is_current, f"docs/{page} is stale. Run `python scripts/write_reference.py`."


def prose_of(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors_of(page):
    """Name the headings as GitHub does."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links_of(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield link


def test_every_link_and_anchor_resolves():
    assert [f"{page.name}: {link}" for page in MANUAL for link in broken_links_of(page)] == []


def test_a_broken_link_is_noticed(tmp_path):
    (page := tmp_path / "a.md").write_text(
        "# It's `here`\n```sh\n# Comment\n```\n[a](a.md#its-here) [b](b.md) [c](#comment)\n"
    )
    assert list(broken_links_of(page)) == ["b.md", "#comment"]


def test_the_readme_leads_to_every_page():
    readme = MANUAL[0].read_text()
    assert [page.name for page in MANUAL[1:] if f"(docs/{page.name}" not in readme] == []
