"""The plugin's side of the contract in wit/: runs a transform on each message."""

import json
from contextlib import nullcontext

import bodies
import transforms
from wit_world import exports
from wit_world.exports.operations import Description, Operation, OperationKind
from wit_world.imports import messages, streams, tasks
from wit_world.imports.types import Error, ErrorKind, Settings
from wit_world.types import Err, Ok

NAME = "my-plugin"
VERSION = "0.1.0"


class Operations(exports.Operations):
    def describe(self) -> Description:
        operations = [
            Operation(
                name=name,
                summary=transform.summary,
                kind=OperationKind.EACH,
                settings_schema=json.dumps(transform.settings_schema),
                verbs=[],
                execute_only=False,
            )
            for name, transform in transforms.ALL.items()
        ]
        return Description(NAME, VERSION, transforms.SUMMARY, operations)

    def check(self, operation: str, settings: Settings) -> None:
        pass

    def suggest(self, operation: str, setting: str, settings: Settings) -> list[str]:
        return []

    def run(self, operation: str) -> None:
        while message := messages.next():
            try:
                start(transforms.ALL[operation], message)
            except Err as error:
                with message.ticket:
                    message.ticket.report(error.value)
            else:
                messages.Ticket.done(message.ticket)

    def run_task(
        self,
        operation: str,
        request: bytes,
        input: streams.Source | None,
        outputs: list[streams.Body],
    ) -> bytes:
        name, settings = json.loads(request)
        [output] = outputs
        # Until the input is released, the step before this one may be waiting to write to it.
        with input or nullcontext():
            error = bodies.convert(transforms.ALL[operation], name, settings, input, output)
        # The host applies `on-error` to a failed body. An error from here would end the job.
        streams.Body.finish(output, Err(error) if error else Ok(None))
        return b""


def start(transform: bodies.Transform, message: messages.Message) -> None:
    """Emit the new message at once, and leave its body to a task, so that the body streams."""
    header = json.loads(message.header)
    # The new length is not known yet.
    length = header.pop("content-length", None)
    if message.body is None and length != 0:
        resolution = "Put a step that reads before this one."
        raise Err(Error(ErrorKind.INVALID, "the message has no body", resolution))
    request = [header.get("content-location", "the input"), json.loads(message.settings.values)]
    for field in ("content-location", "relative-path"):
        if isinstance(header.get(field), str):
            header[field] = transform.rename(header[field])
    writing_end, reading_end = streams.pipe()
    with tasks.spawn(json.dumps(request).encode(), message.body, [writing_end]):
        messages.emit(json.dumps(header), reading_end)
