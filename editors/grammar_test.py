"""The TextMate grammar is a flat list of patterns, which mean the same to Oniguruma and to Python."""

import json
import re
import unittest
from pathlib import Path

RULES = json.loads(Path("editors/vscode/tdsl.tmLanguage.json").read_text())["patterns"]
ANY_RULE = re.compile("|".join(f"(?P<rule{number}>{rule['match']})" for number, rule in enumerate(RULES)))


def scopes_in(line):
    """The leftmost match wins, and of those the first rule."""
    return [(match[0], RULES[int(match.lastgroup[4:])]["name"]) for match in ANY_RULE.finditer(line)]


class Grammar(unittest.TestCase):
    def check(self, line, *wanted):
        got = [(text, scope) for text, scope in scopes_in(line) if scope != "keyword.operator.tdsl"]
        self.assertEqual([text for text, _ in got], [text for text, _ in wanted])
        for (_, scope), (text, part) in zip(got, wanted, strict=True):
            self.assertIn(part, scope, text)

    def test_every_keyword_and_type_of_the_language_has_a_scope(self):
        grammar = Path("grammar/Tdsl.g4").read_text()
        words = set(re.findall(r"'([a-z]\w+)'", grammar))
        self.assertLessEqual({"def", "while", "bf16"}, words)
        for word in words:
            self.assertEqual(scopes_in(f"x {word} t in")[0][0], word)

    def test_a_signature(self):
        self.check(
            "export def größe(x2: f32[N], K: size)  # def",
            *[("export", "modifier"), ("def", "storage"), ("größe", "function")],
            *[("f32", "type"), ("size", "type"), ("# def", "comment")],
        )

    def test_a_reduction_over_a_range(self):
        self.check(
            "y[i] max= sum[p in 1..at[i]](x[p] * 1.5e-3j)",
            *[("max=", "assignment"), ("sum", "reducer"), ("in", "word")],
            *[("1", "numeric"), ("..", "range"), ("1.5e-3j", "numeric")],
        )

    def test_names_that_only_look_like_keywords(self):
        self.check("  if[index] = repeat * size + while")

    def test_a_string_hides_a_comment(self):
        self.check('from "a#b.h" import f', ("from", "import"), ('"a#b.h"', "string"), ("import", "import"))


if __name__ == "__main__":
    unittest.main()
