"""The page of `tdslc explain --html`, in Firefox."""

import os
import shutil
import unittest
from pathlib import Path

from outside import ROOT, prefix, run
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

MARKUP = "</script><img src=x onerror=alert(1)> {data} <!--"
SOURCE = f"""# {MARKUP}
export def spread(x: f32[M, N], w: f32[N, N]) -> (y: f32[M, N]) {{
  square = x * x
  scale[j] = sum[i](square[i, j])
  y[i, j] = sum[k](x[i, k] / scale[k] * w[k, j])
}}
"""


class Page(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        (ROOT / "spread.tdsl").write_text(SOURCE)
        page = run(prefix() / "bin/tdslc", "explain", "spread.tdsl", "--target=cuda", "--html")
        (ROOT / "spread.html").write_text(page)
        options = webdriver.FirefoxOptions()
        options.add_argument("--headless")
        options.set_preference("network.dns.disabled", True)
        driver = Path(shutil.which("geckodriver"))
        options.binary_location = str(driver.parent / "FirefoxApp/firefox")
        env = os.environ | {"LD_LIBRARY_PATH": str(driver.parents[1] / "lib"), "HOME": str(ROOT)}
        cls.browser = webdriver.Firefox(options, webdriver.FirefoxService(str(driver), env=env))
        cls.addClassCleanup(cls.browser.quit)

    def setUp(self):
        self.browser.get((ROOT / "spread.html").as_uri())

    def all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return [element.get_attribute("textContent") for element in self.all(selector)]

    def with_text(self, selector, start):
        (element,) = (each for each in self.all(selector) if each.text.strip().startswith(start))
        return element

    def test_the_graph_tells_virtual_from_stored(self):
        self.assertEqual(self.texts("#graph .input rect + text"), ["x", "w"])
        self.assertIn("square", self.texts("#graph .virtual rect + text"))
        self.assertIn("scale", self.texts("#graph .stored rect + text"))
        self.assertEqual(self.texts("#graph .result rect + text"), ["y"])

    def test_the_source_stands_beside_the_code(self):
        source, kernels = (each.rect for each in self.all("#source, #kernels"))
        self.assertEqual(source["y"], kernels["y"])
        self.assertLess(source["x"], kernels["x"])
        self.assertIn("__global__", self.all(".kernel pre")[0].text)

    def test_a_statement_highlights_its_kernel(self):
        self.with_text(".line", "square =").click()
        self.assertEqual(self.texts(".kernel.chosen h2"), ["1. spread_scale: Reduce"])
        self.assertIn("virtual", self.texts("#status")[0])
        self.with_text(".line", "y[i, j] =").send_keys(Keys.ENTER)
        self.assertEqual(self.texts(".kernel.chosen h2")[-1:], self.texts(".kernel h2")[-1:])
        self.assertNotIn("1. spread_scale: Reduce", self.texts(".kernel.chosen h2"))

    def test_a_tensor_highlights_its_statement(self):
        webdriver.ActionChains(self.browser).click(self.with_text("#graph .stored text", "scale")).perform()
        self.assertEqual(self.texts(".line.chosen"), ["  scale[j] = sum[i](square[i, j])"])

    def test_it_is_one_file_and_text_stays_text(self):
        self.assertEqual(self.texts(".line")[0], f"# {MARKUP}")
        self.assertEqual(self.all("[src], [href]"), [])
        self.assertEqual(self.browser.execute_script("return performance.getEntriesByType('resource')"), [])
