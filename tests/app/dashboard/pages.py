"""Actions and locators that the browser tests share."""

import io
import json
import zipfile

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from benchmarks.harness.processes import wait_until
from tests.e2e.customers import encode_csv, make_customers

SEGMENT_SIZES = {"students": 60, "families": 50, "firms": 40}
CUSTOMERS = encode_csv(make_customers(SEGMENT_SIZES))
RESUMABLE_BYTES = 8 * 2**20  # From this size, the dashboard uploads with tus.
MARKUP = "<img src=x onerror=alert(1)>"
DROP_FILE_SCRIPT = """([name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def make_pattern_images(n_per_pattern=18):
    """Return noisy 16 x 16 images of three patterns, and each image's pattern index."""
    rng = np.random.default_rng(0)
    patterns = np.kron(rng.random((3, 4, 4)), np.ones((4, 4)))
    labels = np.repeat(np.arange(3), n_per_pattern)
    return (200 * patterns[labels] + 20 * rng.random((len(labels), 16, 16))).astype(
        np.uint8
    ), labels


def make_image_zip():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for index, (pixels, label) in enumerate(zip(*make_pattern_images(), strict=True)):
            with archive.open(f"pattern{label}/{index}.png", "w") as member:
                Image.fromarray(pixels).save(member, "PNG")
    return content.getvalue()


def encode_padded_json(records, padding_bytes=RESUMABLE_BYTES):
    """Return `records` as a file that is large, but quick to read."""
    return json.dumps(records).encode().replace(b"]", b" " * padding_bytes + b"]")


def drop_file(page, name, content):
    page.goto("/")
    page.evaluate(DROP_FILE_SCRIPT, [name, list(content)])


def click_button(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def close_sample_dialog(page):
    """Closing goes back in history asynchronously, which would undo an immediate navigation."""
    click_button(page, "Close")
    wait_until(lambda: page.evaluate("history.state === null"))


def get_card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def get_property(scope, name):
    return scope.locator(f"dt:text-is('{name}') + dd")


def expect_image_loaded(image):
    image.scroll_into_view_if_needed()
    expect(image).to_have_js_property("naturalWidth", 16)


def choose_file(page, button_name, name, content):
    with page.expect_file_chooser() as chooser:
        click_button(page, button_name)
    chooser.value.set_files({"name": name, "mimeType": "text/csv", "buffer": content})


def download_file(scope, button_name):
    """Return the suggested name and the content of the file that a button downloads."""
    with getattr(scope, "page", scope).expect_download() as download:
        click_button(scope, button_name)
    return download.value.suggested_filename, download.value.path().read_bytes()


def get_id_from_url(page):
    return page.url.partition("?")[0].rpartition("/")[2]


def get_cluster_cards(page):
    return get_card(page, "Clusters").get_by_role("article")


def get_column(scope, position):
    return scope.locator(f"tbody td:nth-child({position})")


def open_job(page, job, query=""):
    page.goto(f"/#/jobs/{job['id']}?{query}")


def open_tab(page, name):
    link = page.get_by_role("navigation", name="Result").get_by_role("link", name=name)
    link.click()
    expect(link).to_have_attribute("aria-current", "page")


def submit_dialog(page, label, value, button_name):
    dialog = page.get_by_role("dialog")
    dialog.get_by_label(label, exact=True).fill(value)
    click_button(dialog, button_name)


def submit_key(page, key):
    submit_dialog(page, "API key", key, "Sign in")
