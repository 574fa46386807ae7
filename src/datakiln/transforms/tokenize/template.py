"""Renders a chat template as `transformers` does, without the seconds that its import takes."""

import datetime
import json
import re
from collections.abc import Callable
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.runtime
import jinja2.sandbox

from datakiln.core.errors import KilnError
from datakiln.core.schema import Json

Span = tuple[int, int]

_OPEN, _CLOSE = "\ud800", "\ud801"
"""Lone surrogates, which no message can hold."""
_OF_A_LOOP = frozenset({"first", "last", "index", "index0"})
_MARKS = re.compile(f"[{_OPEN}{_CLOSE}]")


class Refused(Exception):
    """Why a template cannot take a chat."""


class _Generation(jinja2.ext.Extension):
    """`{% generation %}`, which marks what the assistant says."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> jinja2.nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("_marked"), [], [], body).set_lineno(line)

    def _marked(self, caller: Callable[[], str]) -> str:
        return _OPEN + caller() + _CLOSE


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, indent: Any = None, **options: Any) -> str:
    """Jinja's own escapes what HTML would misread."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **options)


class _Sandbox(jinja2.sandbox.ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """The sandbox's checks of `message.role` and `loop.first` would take most of the time."""
        if type(obj) is dict and attribute in obj and not hasattr(dict, attribute):
            return obj[attribute]
        if type(obj) is jinja2.runtime.LoopContext and attribute in _OF_A_LOOP:
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)


class Template:
    """A model's chat template.

    Args:
        source: Its Jinja text.
        variables: What it may name beside the chat, such as `bos_token`.
        date: What it gets for today's, so that a build gives the same bytes on any day.
    """

    def __init__(self, source: str, variables: Json, date: datetime.date) -> None:
        extensions = [_Generation, jinja2.ext.loopcontrols]
        jinja = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=extensions)
        jinja.filters["tojson"] = _to_json
        jinja.globals |= {"raise_exception": _refuse, "strftime_now": date.strftime}
        try:
            self._template = jinja.from_string(source)
        except jinja2.TemplateSyntaxError as error:
            raise KilnError(
                f"line {error.lineno} of the chat template is not valid Jinja: {error.message} "
                "Mend it, or give another as `tokenize.chat_template`."
            ) from None
        self._variables = {"documents": None, **variables}
        self.has_markers = bool(re.search(r"\{%[-+]?\s*generation\s*[-+]?%\}", source))

    def render(self, messages: list[Json], tools: Any, prompt: bool = False) -> str:
        """The chat's text. With `prompt`, it ends where the assistant would begin."""
        return self.marked(messages, tools, prompt)[0]

    def marked(
        self, messages: list[Json], tools: Any, prompt: bool = False
    ) -> tuple[str, list[Span]]:
        """The chat's text, and the spans of it that `{% generation %}` marks. Raises Refused."""
        chat = {"messages": messages, "tools": tools, "add_generation_prompt": prompt}
        try:
            text = self._template.render(self._variables, **chat)
        except Exception as error:  # a template is a program, and can raise anything
            raise Refused(f"the chat template refuses it: {error}") from None
        if not self.has_markers:
            return text, []
        spans, opened = [], []
        for before, mark in enumerate(_MARKS.finditer(text)):
            if mark[0] == _OPEN:
                opened.append(mark.start() - before)
            elif opened:
                spans.append((opened.pop(), mark.start() - before))
        return _MARKS.sub("", text), spans
