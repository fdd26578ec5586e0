"""Constants and page queries for the report's browser tests."""

LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
MARKUP_NAME = "</script><img src=x onerror=alert(1)>'\"{{7*7}}$\\frac$<!--" + "W" * 60
MARKUP_FITNESS = "moves / steps # </code><img src=x>"

WAIT_FOR_RENDER = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def wait_until_loaded(page):
    page.locator("body:not([aria-busy])").wait_for()


def wait_for_plot(plot):
    """Scroll to `plot`, and return its traces and layout once it is drawn."""
    plot.scroll_into_view_if_needed()
    plot.and_(plot.page.locator(":not([aria-busy])")).wait_for()
    return plot.evaluate("({data, layout}) => JSON.parse(JSON.stringify({data, layout}))")


def locate_point(plot, trace_index, point_index=0):
    """Return the viewport coordinates of a marker."""
    wait_for_plot(plot)
    box = (
        plot.locator(".scatterlayer .trace")
        .nth(trace_index)
        .locator(".point")
        .nth(point_index)
        .bounding_box()
    )
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def get_traces(plot, name):
    return [trace for trace in wait_for_plot(plot)["data"] if trace.get("name") == name]


def get_texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_text_contents()]


def measure_phone_overflow(page):
    """Return the horizontal overflow in pixels at phone width, with every <details> open."""
    page.set_viewport_size(PHONE)
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    page.evaluate(WAIT_FOR_RENDER)
    return page.evaluate("document.documentElement.scrollWidth") - PHONE["width"]


def truncate_journal(path, record_count):
    """Simulate a killed driver by keeping only the first `record_count` journal records."""
    journal = path / "journal"
    journal.write_bytes(b"".join(journal.read_bytes().splitlines(keepends=True)[:record_count]))
    return path
