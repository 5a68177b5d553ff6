"""Debian's Chromium, driven by Playwright."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.services import find_program, wait_for

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 740}


@contextmanager
def chromium():
    program = find_program("chromium", "chromium")
    expect.set_options(timeout=40_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


class Visitor:
    """A fresh browser profile. `complaints` gathers console errors, dialogs and requests that leave the hub."""

    def __init__(self, browser, url, viewport=DESKTOP, **device):
        self.url, self.complaints = url, []
        self.context = browser.new_context(base_url=url, viewport=viewport, **device)
        self.context.set_default_timeout(40_000)
        self.context.on(
            "console", lambda line: line.type == "error" and self.complaints.append(line.text)
        )
        self.context.on("weberror", lambda error: self.complaints.append(str(error.error)))
        self.context.on(
            "dialog", lambda dialog: (self.complaints.append(dialog.message), dialog.dismiss())
        )
        self.context.on("request", self._note)
        self.page = self.context.new_page()

    def sign_in(self, secret, name=None):
        """With a token, or with an account's password and name."""
        self.page.goto("/sign-in")
        if name:
            self.page.get_by_label("Name").fill(name)
        else:
            self.page.locator("details").evaluate("(details) => details.open = true")
        self.page.get_by_label("Password" if name else "Token").fill(secret)
        self.page.keyboard.press("Enter")
        self.page.wait_for_url(f"{self.url}/")
        return self.page

    def download(self, control):
        with self.page.expect_download() as started:
            control.click()
        return started.value.path()

    def close(self):
        self.context.close()

    def _note(self, request):
        if not request.url.startswith((f"{self.url}/", "data:", "blob:", "file:")):
            self.complaints.append(request.url)


def refresh(page):
    """Without waiting for the page's own timer."""
    page.evaluate("import('/static/page.js').then((page) => page.keepCurrent())")


def comes_true(page, expression):
    """The pages' policy forbids the `eval` that Playwright's own wait uses."""
    wait_for(lambda: page.evaluate(expression))


def is_on_screen(locator):
    box, screen = locator.bounding_box(), locator.page.viewport_size
    return box is not None and 0 <= box["y"] <= screen["height"] - box["height"]
