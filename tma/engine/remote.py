"""Store files on branches of a git remote, without modifying the user's work tree, index or HEAD."""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tma.errors import Failure

_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "tma"), ("EMAIL", "tma@localhost"))
}


@dataclass(frozen=True)
class Remote:
    directory: Path
    name: str

    def run_git(self, *arguments: str, stdin: bytes = b"", environment: Mapping[str, str] | None = None) -> bytes:
        """Run git without a shell. Branch names always follow `refs/heads/`, so none can be parsed as an option."""
        variables = _IDENTITY | os.environ | dict(environment or {})
        result = subprocess.run(
            ["git", *arguments], cwd=self.directory, input=stdin, env=variables, capture_output=True
        )
        if result.returncode:
            raise Failure(f"git {arguments[0]} failed: {result.stderr.decode(errors='replace').strip()}")
        return result.stdout

    def list_branches(self) -> list[str]:
        return self._list_refs("heads")

    def list_tags(self) -> list[str]:
        return self._list_refs("tags")

    def _list_refs(self, kind: str) -> list[str]:
        lines = self.run_git("ls-remote", f"--{kind}", "--", self.name).decode().splitlines()
        return [line.partition(f"\trefs/{kind}/")[2] for line in lines]

    def fetch_branch(self, branch: str) -> str | None:
        """Fetch `branch`, and return its commit, or None if it does not exist."""
        return self.fetch_branches([branch])[0] if branch in self.list_branches() else None

    def fetch_branches(self, branches: Sequence[str]) -> list[str]:
        """Fetch `branches`, which must exist, in one request, and return their commits."""
        if not branches:
            return []
        self.run_git("fetch", "--quiet", "--no-tags", "--", self.name, *(f"refs/heads/{branch}" for branch in branches))
        fetch_head = self.directory / self.run_git("rev-parse", "--git-path", "FETCH_HEAD").decode().rstrip("\n")
        return [line.split()[0].decode() for line in fetch_head.read_bytes().splitlines()]

    def fetch_history(self) -> None:
        """Unshallow the clone. Git can push a shallow clone's commit only while it is reachable on the remote."""
        if self.run_git("rev-parse", "--is-shallow-repository").strip() == b"true":
            head = self.run_git("rev-parse", "HEAD").decode().strip()
            self.run_git("fetch", "--quiet", "--no-tags", "--unshallow", "--", self.name, head)

    def read_files(self, commit: str | None, *directories: str) -> dict[str, bytes]:
        """Return the files of `commit` under the workspace-relative `directories`, or all files if none is given."""
        scope = ("--", *directories) if directories else ()
        listing = (
            self.run_git("ls-tree", "-rz", *["--full-tree"] * (not directories), commit, *scope) if commit else b""
        )
        entries = (entry.partition("\t") for entry in listing.decode().split("\0") if entry)
        return {path: self.run_git("cat-file", "blob", metadata.split()[2]) for metadata, _, path in entries}

    def create_commit(self, files: Mapping[str, bytes], message: str, parents: Sequence[str] = ()) -> str:
        """Commit the first parent's tree plus `files`, whose paths are relative to the repository root."""
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": str(Path(scratch) / "index")}
            self.run_git("read-tree", parents[0] if parents else "--empty", environment=index)
            blobs = {
                path: self.run_git("hash-object", "-w", "--stdin", stdin=content).decode().strip()
                for path, content in files.items()
            }
            entries = "".join(f"100644 {blob}\t{path}\0" for path, blob in blobs.items()).encode()
            self.run_git("update-index", "-z", "--index-info", stdin=entries, environment=index)
            tree = self.run_git("write-tree", environment=index).decode().strip()
        parent_options = (argument for parent in parents for argument in ("-p", parent))
        return self.run_git("commit-tree", tree, *parent_options, "-m", message).decode().strip()
