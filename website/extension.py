"""The site's Markdown extension: generated pages, and maths that needs no scripts or network.

A line `<!-- generated: NAME ARGUMENT -->` is replaced by what the generator NAME returns.
"""

import html
import re
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert
from markdown import Extension, Markdown
from markdown.preprocessors import Preprocessor
from markdown.treeprocessors import Treeprocessor

from website.experiments import experiment_page, experiments_table
from website.plugin_reference import plugin_reference

GENERATORS = {
    "experiment": experiment_page,
    "experiments": experiments_table,
    "plugins": plugin_reference,
}
DIRECTIVE = re.compile(r"<!-- generated: (.+) -->")


class Generate(Preprocessor):
    def run(self, lines: list[str]) -> list[str]:
        expanded = []
        for line in lines:
            if directive := DIRECTIVE.fullmatch(line):
                name, *arguments = directive[1].split()
                expanded += GENERATORS[name](*arguments).splitlines()
            else:
                expanded.append(line)
        return expanded


class MathAsMathML(Treeprocessor):
    """Convert what arithmatex found, which it leaves between \\( \\) or \\[ \\]."""

    def run(self, root: Element) -> None:
        for element in root.iter():
            if element.get("class") == "arithmatex" and element.text:
                display = "block" if element.tag == "div" else "inline"
                latex = html.unescape(element.text).strip()[2:-2].replace("{aligned}", "{align*}")
                mathml = convert(latex, display=display)
                if re.search(r"<mi>(&|&amp;|\\\w+)</mi>", mathml):  # what it did not understand
                    raise ValueError(f"latex2mathml cannot convert this: {latex}")
                element.text = self.md.htmlStash.store(mathml)


class SiteExtension(Extension):
    def extendMarkdown(self, md: Markdown) -> None:
        md.preprocessors.register(Generate(md), "generate", 40)  # before all that read the text
        md.treeprocessors.register(MathAsMathML(md), "mathml", 15)  # after inline maths is found


makeExtension = SiteExtension
