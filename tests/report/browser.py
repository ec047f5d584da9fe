"""Open a page in Chromium, as a committee member would on a laptop and on a phone."""

LAPTOP, PHONE = {"width": 1366, "height": 657}, {"width": 390, "height": 844}
BROKEN_NUMBERS = """() => {
    const broken = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
        for (const number of texts.currentNode.data.matchAll(/\\b\\d+[.,]\\d+\\b/g)) {
            const range = document.createRange();
            range.setStart(texts.currentNode, number.index);
            range.setEnd(texts.currentNode, number.index + number[0].length);
            if (range.getClientRects().length > 1) broken.push(number[0]);
        }
    }
    return broken;
}"""
DEAD_LINKS = """() => [...document.querySelectorAll('a[href^="#"]')]
    .map(link => link.hash).filter(hash => !document.querySelector(hash))"""


def read_on_both_screens(tab, path):
    """Fail if anything is cut off or broken. Leave the page open at a laptop's size."""
    tab.goto(path.as_uri())
    for screen in (PHONE, LAPTOP):
        tab.set_viewport_size(screen)
        assert tab.evaluate("document.documentElement.scrollWidth") <= screen["width"]
        assert tab.evaluate(BROKEN_NUMBERS) == []
    assert tab.evaluate(DEAD_LINKS) == []


def follow_every_link(frame):
    """Fail unless a click on each link within the page brings its heading to the top."""
    links = frame.locator('a[href^="#"]').all()
    assert links
    for link in links:
        link.click()
        place = frame.locator(link.get_attribute("href"))
        assert abs(place.evaluate("place => place.getBoundingClientRect().top")) < 20


def first_screen(tab, path):
    read_on_both_screens(tab, path)
    opening = tab.locator("#opening")
    box = opening.bounding_box()
    assert box["y"] + box["height"] <= LAPTOP["height"]
    return " ".join(opening.inner_text().split())
