"""What every command does alike: help in sections, and no option silently replaced by its repeat."""

from collections import Counter
from typing import Any

from typer import Typer
from typer.core import TyperCommand


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        for option, count in Counter(self.make_parser(ctx).parse_args(list(args))[2]).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                ctx.fail(f"{max(option.opts, key=len)} is given {count} times, but only one can apply.")
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(str(own.metavar) for own in self.params if own.param_type_name == "argument")]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        titles: dict[Any, str] = getattr(self.callback, "sections", {})
        sections: dict[str, list[Any]] = {title: [] for title in ("Arguments", "Options", *titles.values())}
        for own in self.get_params(ctx):
            if own.param_type_name == "argument":
                sections["Arguments"].append((own.metavar, getattr(own, "help", "")))
            else:
                sections[titles.get(own.name, "Options")].append(own.get_help_record(ctx))
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


class Commands(Typer):
    def command(self, name: str | None = None, **options: Any) -> Any:
        return super().command(name, cls=_Command, **options)
