"""Read a page that is open in the browser, as a person would."""

PHONE = {"width": 390, "height": 800}
_A4_WITHIN_MARGINS = {"width": 688, "height": 1000}


def lines_of(page, selector):
    """Return the text of each cell of some lines of a table."""
    script = "lines => lines.map(line => [...line.cells].map(cell => cell.innerText.trim()))"
    return page.locator(selector).evaluate_all(script)


def number(text):
    return float(text.replace(",", "").removesuffix("%").removeprefix("<"))


def on_paper(page):
    """Lay the page out for print, and fail if anything runs off the sheet."""
    page.set_viewport_size(_A4_WITHIN_MARGINS)
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") == _A4_WITHIN_MARGINS["width"]
    return page


def uncued_boxes(page):
    """Return what is wider than the screen or its box, with nothing to say so."""
    return page.evaluate("""async () => {
        for (let n = 0; n < 3; n++) await new Promise(requestAnimationFrame);
        const scrolls = node => node === document.documentElement
            || ["auto", "scroll"].includes(getComputedStyle(node).overflowX);
        const hasCue = node => node.previousElementSibling?.innerText.includes("Scroll sideways")
            && node.previousElementSibling.checkVisibility();
        return [...document.querySelectorAll("html, main :not(select, input, svg *)")]
            .filter(node => scrolls(node) && node.scrollWidth > node.clientWidth + 1)
            .filter(node => !hasCue(node)).map(node => node.outerHTML.slice(0, 80));
    }""")


def broken_words(page):
    """Return the words of the tables' headings that run over two lines."""
    return page.evaluate("""() => {
        const broken = [];
        for (const heading of document.querySelectorAll("th")) {
            const texts = document.createTreeWalker(heading, NodeFilter.SHOW_TEXT);
            while (texts.nextNode()) {
                for (const word of texts.currentNode.data.matchAll(/\\w+/g)) {
                    const range = new Range();
                    range.setStart(texts.currentNode, word.index);
                    range.setEnd(texts.currentNode, word.index + word[0].length);
                    if (range.getClientRects().length > 1) broken.push(word[0]);
                }
            }
        }
        return broken;
    }""")
