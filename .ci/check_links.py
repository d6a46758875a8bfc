"""Fails if a link in the manual, or a mention of one of its pages in the code, leads nowhere."""
import pathlib
import re
import subprocess
import sys


def prose_of(page: pathlib.Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors_of(page: pathlib.Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_broken(page: pathlib.Path, link: str) -> bool:
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return not target.exists() or bool(anchor) and anchor not in anchors_of(target)


def git(*arguments: str) -> list[str]:
    return subprocess.check_output(["git", *arguments], text=True).splitlines()


def main() -> int:
    faults = [f"{page}: {link}" for page in map(pathlib.Path, git("ls-files", "*.md"))
              for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(page)) if is_broken(page, link)]
    faults += [mention for mention in git("grep", "-oE", r"docs/[A-Za-z/-]+\.md")
               if not pathlib.Path(mention.split(":")[1]).exists()]
    for fault in faults:
        print("broken link in", fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
