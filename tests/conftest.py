import pytest


@pytest.fixture(scope="module")
def browser():
    from scripts.chromium import find_chromium, launch_chromium

    if find_chromium() is None:
        pytest.skip("Chromium is not installed.")
    with launch_chromium() as chromium:
        yield chromium
