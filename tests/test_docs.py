import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = sorted(ROOT.glob("docs/**/*.md"))


def links(page):
    """Each as the file that it leads to, and its anchor."""
    for path, anchor in re.findall(r"(?:\]\(|src=\")(?!https:)([^)#\"]*)#?([^)\"]*)[)\"]", page.read_text()):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_links_between_pages_lead_somewhere():
    broken = [
        (page.name, target.name, anchor)
        for page in [ROOT / "README.md", *PAGES]
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_readme_lists_every_page():
    assert {target for target, _ in links(ROOT / "README.md")} >= set(PAGES)
