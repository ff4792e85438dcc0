"""A real Chromium that talks to nothing but the test's server."""

import shutil

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
# Its own windows, such as the address bar's, take half of a page's time. This list replaces Playwright's.
UNWANTED = [
    "DialMediaRouteProvider",
    "HttpsUpgrades",
    "MediaRouter",
    "OptimizationHints",
    "PaintHolding",
    "PreloadTopChromeWebUI",
    "SpareRendererForSitePerProcess",
    "Translate",
    "WebUIOmniboxAimPopup",
    "WebUIOmniboxPopup",
]


def launch(playwright):
    flags = ["--disable-background-networking", "--disable-component-update"]
    flags.append(f"--disable-features={','.join(UNWANTED)}")
    return playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
