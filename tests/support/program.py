"""The command-line program, as its tests run it."""

import os
import signal
import subprocess


def default_signals():
    """A background job passes on an ignored SIGINT, and nohup an ignored SIGHUP."""
    for number in [signal.SIGINT, signal.SIGHUP]:
        signal.signal(number, signal.SIG_DFL)


class Program:
    """Runs quern, by default offline, and checks its exit status."""

    def __init__(self, path, home, timeout=120):
        self.path = path
        self.timeout = timeout
        self.environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(home)}

    def start(self, *arguments, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        defaults = {"env": self.environment, "preexec_fn": default_signals}
        words = [word if isinstance(word, bytes) else str(word) for word in arguments]
        return subprocess.Popen([self.path, *words], **pipes | defaults | options)

    def finish(self, process, status=0, piped=None):
        """Standard output and standard error."""
        try:
            output, diagnostics = process.communicate(piped, timeout=self.timeout)
        finally:
            process.kill()
        diagnostics = diagnostics.decode(errors="replace")
        assert process.returncode == status, diagnostics
        assert "Sanitizer" not in diagnostics and ("error: " in diagnostics) == (status != 0), diagnostics
        return (output or b"").decode(), diagnostics

    def run(self, *arguments, status=0, piped=None, **options):
        if piped is not None:
            options["stdin"] = subprocess.PIPE
        return self.finish(self.start(*arguments, **options), status, piped)

    def __call__(self, *arguments, **options):
        return self.run(*arguments, **options)[0]

    def error(self, *arguments, status=1, **options):
        output, diagnostics = self.run(*arguments, status=status, **options)
        assert output == ""
        return diagnostics[diagnostics.index("error: ") :]
