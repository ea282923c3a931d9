"""The templates folder, written in Jinja."""

from collections.abc import Mapping
from typing import Any

from jinja2 import ChainableUndefined, TemplateSyntaxError, Undefined, nodes
from jinja2.exceptions import SecurityError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from beacon.errors import TemplateError
from beacon.templates import Content, FolderTemplates, Renderer, as_text, warn_of_missing


class JinjaTemplates(FolderTemplates):
    """The same files and locales as `FolderTemplates`. Values are escaped in `html` only."""

    def compile(self, name: str, fields: Mapping[str, str]) -> Renderer:
        return _JinjaTemplate(name, fields)


class _JinjaTemplate:
    def __init__(self, name: str, fields: Mapping[str, str]) -> None:
        self._parts = {}
        for field, source in fields.items():
            environment = _Environment(name, autoescape=field == "html")
            try:
                self._parts[field] = environment.from_string(_name_placeholders(environment.parse(source)))
            except TemplateSyntaxError as error:
                raise TemplateError(f"{name}: line {error.lineno} of a {field}: {error.message}") from None

    def render(self, context: Mapping[str, Any]) -> Content:
        return Content(**{field: part.render(context) for field, part in self._parts.items()})


class _Environment(ImmutableSandboxedEnvironment):
    def __init__(self, template: str, *, autoescape: bool) -> None:
        def as_written(value: object, path: str | None) -> object:
            if not isinstance(value, Undefined):
                return value
            placeholder = f"{{{{ {path or '…'} }}}}"
            warn_of_missing(template, placeholder)
            return placeholder

        class Missing(ChainableUndefined):
            def __str__(self) -> str:
                # In `prices[code]` the name that is missing is a value of the context, so it isn't logged.
                is_variable = self._undefined_obj is Undefined()._undefined_obj
                return str(as_written(self, self._undefined_name if is_variable else None))

            def __html__(self) -> str:
                return str(self)

        super().__init__(
            autoescape=autoescape, undefined=Missing, finalize=as_text, keep_trailing_newline=True
        )
        self.filters["_as_written"] = as_written

    def getattr(self, obj: Any, attribute: str) -> Any:
        """`order.items` is the context's value, if it has one, rather than the mapping's method."""
        if isinstance(obj, Mapping) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def unsafe_undefined(self, obj: Any, attribute: str) -> Undefined:
        raise SecurityError("a template may not use this attribute")


def _name_placeholders(tree: nodes.Template) -> nodes.Template:
    """Jinja's undefined value knows only the last name in `{{ order.id }}`, so each is given its path."""
    for output in tree.find_all(nodes.Output):
        for place, node in enumerate(output.nodes):
            if path := _path(node):
                arguments = [nodes.Const(path)]
                output.nodes[place] = nodes.Filter(node, "_as_written", arguments, [], None, None)
                output.nodes[place].set_lineno(node.lineno).set_environment(tree.environment)  # type: ignore[arg-type]
    return tree


def _path(node: nodes.Node) -> str | None:
    if isinstance(node, nodes.Getattr) and (start := _path(node.node)):
        return f"{start}.{node.attr}"
    return node.name if isinstance(node, nodes.Name) else None
