"""The site's Markdown extension: generated pages, and maths that needs no scripts or network.

A line `<!-- generated: NAME ARGUMENT -->` is replaced by what the generator NAME returns.
A page with a table of hooks also gets their types and shapes.
"""

import html
import re
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert
from markdown import Extension, Markdown
from markdown.preprocessors import Preprocessor
from markdown.treeprocessors import Treeprocessor

from website.download import download_link
from website.experiments import experiment_results, experiments_table, explorer
from website.hook_signatures import signatures_for
from website.plugin_reference import plugin_reference
from website.search_words import SEARCH_WORDS

GENERATORS = {
    "download": download_link,
    "experiment": experiment_results,
    "explorer": explorer,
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
        return [*expanded, "", *signatures_for(lines).splitlines()]


class AddSearchWords(Treeprocessor):
    """Hide a word's synonyms, for the search to find, where a page first uses the word."""

    def run(self, root: Element) -> None:
        blocks = {block: "".join(block.itertext()) for block in root}
        for word, synonyms in SEARCH_WORDS.items():
            pattern = re.compile(rf"\b(?:{word})", re.IGNORECASE)
            using = [block for block, text in blocks.items() if pattern.search(text)]
            if using:
                # Search ranks headings first, so a page that dwells on the word gets one.
                dwells = len(pattern.findall(" ".join(blocks.values()))) >= 3
                hidden = Element("h6" if dwells else "p", {"class": "search-words"})
                hidden.text = synonyms
                root.insert(list(root).index(using[0]) + using[0].tag.startswith("h"), hidden)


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
        md.treeprocessors.register(AddSearchWords(md), "search words", 14)


makeExtension = SiteExtension
