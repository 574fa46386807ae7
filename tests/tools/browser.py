"""Headless Chromium that reaches for no network."""

import os
import shutil

from selenium import webdriver

ABSENT = "Chromium is absent: apt-get install chromium chromium-driver"
_FLAGS = """headless disable-gpu disable-quic no-first-run disable-background-networking
    disable-component-update disable-sync disable-dev-shm-usage window-size=1280,900"""


def installed():
    return bool(shutil.which("chromium") and shutil.which("chromedriver"))


def chromium(profile):
    if not installed():
        raise RuntimeError(ABSENT)
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in (*_FLAGS.split(), f"user-data-dir={profile}"):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
