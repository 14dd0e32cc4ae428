"""Following a page of the manual, block by block, from the wheel and outside the checkout."""

from dataclasses import dataclass
from pathlib import Path

from .docs import blocks
from .installs import run
from .server import Server


@dataclass
class Reader:
    page: Path
    home: Path
    bin: Path
    server: Server
    changes: dict

    def block(self, language, holding):
        text = next(block for block in blocks(self.page, language) if holding in block)
        for old, new in self.changes.items():
            text = text.replace(old, new)
        return text

    def save(self, language, name):
        (self.home / name).write_text(self.block(language, f"# {name}"))

    def shell(self, holding):
        return ["bash", "-ec", f"export PATH={self.bin}:$PATH; cd {self.home}; {self.block('sh', holding)}"]

    def python(self, holding):
        return run(self.bin / "python", "-c", self.block("python", holding), cwd=self.home)
