"""The callback interface for a run's progress."""


class Listener:
    """Receives progress events and messages. The default methods do nothing, and may be called from any thread.

    Example:
        >>> class StagePrinter(tma.Listener):
        ...     def finished(self, name, status, seconds):
        ...         print(name, status)
        >>> _ = tma.pin(plan_path, listener=StagePrinter())
        data/validation cached
    """

    def progress(self, name: str, fraction: float, note: str) -> None:
        """Report that `fraction` (0 to 1) of the stage `name` is done. `note` is a short status text, or ""."""

    def finished(self, name: str, status: str, seconds: float) -> None:
        """Report that the stage `name` ended after `seconds`, with a `status` such as "ran", "cached" or "restored"."""

    def say(self, text: str) -> None:
        """Report `text`, which is a message for the user."""
