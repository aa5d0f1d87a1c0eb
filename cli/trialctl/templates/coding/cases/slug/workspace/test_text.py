import unittest

from text import slug


class SlugTest(unittest.TestCase):
    def test_lower_case(self):
        self.assertEqual(slug("Big News"), "big-news")
