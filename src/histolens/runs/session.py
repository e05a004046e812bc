"""The session behind ``kedro run``: it reuses results, and reports bad input briefly."""

from typing import Any

import click
from kedro.framework.session import KedroSession
from kedro.runner import SequentialRunner

from histolens.errors import InputError
from histolens.runs.runner import ReusingRunner


class ReusingSession(KedroSession):
    def run(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        try:
            # `kedro run` passes a SequentialRunner when the user names none.
            if type(options.get("runner") or SequentialRunner()) is not SequentialRunner:
                raise InputError(
                    "Leave out --runner: another runner could mix results of two runs."
                )
            if options.get("only_missing_outputs"):
                raise InputError(
                    "Leave out --only-missing-outputs: valid results are reused anyway."
                )
            options["runner"] = ReusingRunner(self._project_path / "data" / "runs")
            return super().run(*arguments, **options)
        except InputError as error:
            if click.get_current_context(silent=True) is None:
                raise
            raise click.ClickException(str(error)) from None
