"""Makes a failing case smaller, for as long as it fails in the same way."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

from case import Case, Verdict

ATOM = re.compile(r"[\w.]*[([]")


def end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for place in range(start, len(text)):
        depth += (text[place] in "([{") - (text[place] in ")]}")
        if depth == 0:
            return place + 1
    return len(text)


def terms(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The spans of reads, calls, reductions and parentheses, outermost first."""
    for match in ATOM.finditer(text, start, end):
        stop = end_of_brackets(text, match.end() - 1)
        yield match.start(), end_of_brackets(text, stop) if text[stop - 1 : stop + 1] == "](" else stop


def smaller_sources(source: str) -> Iterator[str]:
    lines = source.splitlines(keepends=True)
    for place in reversed(range(len(lines))):
        before, line, after = "".join(lines[:place]), lines[place], "".join(lines[place + 1 :])
        if line.endswith("{\n"):
            after = source[end_of_brackets(source, len(before) + len(line) - 2) + 1 :]
        yield before + after
        if name := re.match(r" *(?:@\w+ )?([ty]\w+)", line):
            yield re.sub(rf"(-> .*)(\b{name[1]}, |, {name[1]}\b)", r"\1", before) + after
    # Attributes, conditions, results, gradients, parameters and summands.
    for pattern in (
        r"@\w+ ",
        r" if .*",
        r"\b[txy]\d+b?, ",
        r", [txy]\d+b?\b",
        r"(inout )?\w+: \w+(\[[^]]*\])?, ",
    ):
        yield from (source[: match.start()] + source[match.end() :] for match in re.finditer(pattern, source))
    for match in re.finditer(r", (inout )?\w+: \w+(\[[^]]*\])?(?=\))", source):
        yield source[: match.start()] + source[match.end() :]
    for side in re.finditer(r"^ .*? \S*= (.*)", source, re.M):
        for start, end in [side.span(1), *terms(source, *side.span(1))]:
            inner = [source[a:b] for a, b in terms(source, start, end) if b - a < end - start]
            yield from (source[:start] + term + source[end:] for term in ["1", *dict.fromkeys(inner)])


def smaller_cases(case: Case) -> Iterator[Case]:
    yield from (replace(case, flags=[each for each in case.flags if each != flag]) for flag in case.flags)
    yield from (
        replace(case, source=text) for text in smaller_sources(case.source) if len(text) < len(case.source)
    )
    for size, value in case.sizes[0].items():
        for less in sorted({1, 2, value // 2, value - 1} & set(range(1, value))):
            yield replace(case, sizes=[case.sizes[0] | {size: less}])


def nature(verdict: Verdict) -> tuple[str, str]:
    return verdict.verdict, re.sub(r"\S*\d\S*", "", verdict.message)[:30] * (verdict.verdict == "failed")


def shrink(
    case: Case, verdict: Verdict, judge: Callable[[list[Case]], list[Verdict]], batch: int
) -> tuple[Case, Verdict]:
    if verdict.sizes:
        case = replace(case, sizes=[verdict.sizes])
    has_shrunk = True
    while has_shrunk:
        has_shrunk, tried = False, 0
        while candidates := list(islice(smaller_cases(case), tried, tried + batch)):
            found = zip(candidates, judge(candidates), strict=True)
            place = next(
                ((n, pair) for n, pair in enumerate(found) if nature(pair[1]) == nature(verdict)), None
            )
            if place:
                case, verdict = place[1]
                has_shrunk = True
            tried += place[0] if place else batch
    return case, verdict
