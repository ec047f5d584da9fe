"""Turn a report that was exported as HL7, RTF, HTML or with escaped line ends into plain text."""

import html
import re

import hl7
from bs4 import BeautifulSoup
from bs4.element import NavigableString, Tag
from openpyxl.utils.escape import unescape as unescape_workbook
from striprtf.striprtf import rtf_to_text

MAY_BE_MARKED_UP = re.compile(r"[\\<&~\u00ad\u200b-\u200d\u2060\ufeff]|_x0|OBX\|")
INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200c\u200d\u2060\ufeff"))
ESCAPED_SPACE = re.compile(r"\\r\\n|\\[nrt]")

HL7_HEADER = r"MSH|^~\&|"
HL7_OBSERVATION = re.compile(r"(?<![^\r\n])OBX\|[^\r\n]*")
# The library is given only what it can decode, since it logs any other text, which is a patient's.
HL7_ESCAPE = re.compile(
    r"\\(?:[HNFRSTE]|X(?:[0-9A-Fa-f]{2})+|\.(?:br|fi|nf|ce|(?:sp|in|ti|sk)(?: ?[+-]?\d\d?)?))\\"
)
HL7_FORMATTING = {"H": "", "N": "", ".br": "\n", ".sp": "\n", ".ce": "\n", ".in": " ", ".ti": " "}
# It parts the lines of a field, unless it means "about", as in "a nodule of ~5 mm".
HL7_REPEAT = re.compile(r"~(?! ?\d)|(?<=[^\s(])~")
HL7_MESSAGE = hl7.parse(HL7_HEADER)

HTML_BLOCKS = "blockquote dd div dl dt h1 h2 h3 h4 h5 h6 hr ol p pre section table tr ul"
HTML_STARTS = dict.fromkeys(HTML_BLOCKS.split(), "\n\n")
HTML_ENDS = HTML_STARTS | {"li": "\n"}
HTML_STARTS |= {"br": "\n", "li": "\n- ", "td": "\t", "th": "\t"}
HTML_UNREAD = ["del", "s", "strike", "title"]
HTML_INLINE = ["a", "b", "body", "em", "font", "html", "i", "input", "span", "strong", "u"]
HTML_TAG = rf"/?(?:{'|'.join([*HTML_STARTS, *HTML_UNREAD, *HTML_INLINE])})"
HTML = re.compile(rf"<{HTML_TAG}(?:\s*+/?>|\s++[\w-]++=)", re.IGNORECASE)
ESCAPED_HTML = re.compile(rf"&lt;{HTML_TAG}\s*+/?&gt;", re.IGNORECASE)
ENTITY = re.compile(r"&#?\w{1,30};")


def plain_text(text: str) -> str:
    r"""Give the text that a reader would see. Markup that cannot be decoded gives none.

    >>> plain_text(r"There is no\.br\effusion.")
    'There is no\neffusion.'
    >>> plain_text("<p>No&nbsp;effusion<br>A nodule of <b>&lt;5 mm</b></p>")
    'No\xa0effusion\nA nodule of <5 mm'
    >>> plain_text(r"{\rtf1\ansi No {\b effusion}\par Clear}")
    'No effusion\nClear'
    """
    if not MAY_BE_MARKED_UP.search(text):
        return text
    # From the outside in: a workbook may hold a message, and a message a document.
    text = _from_hl7(unescape_workbook(text))
    if text.lstrip().startswith("{\\rtf"):
        text = _from_rtf(text)
    else:
        text = ESCAPED_SPACE.sub(lambda space: "\t" if space[0] == r"\t" else "\n", text)
        text = _from_html(HL7_REPEAT.sub("\n", text))
    # An escape can spell half of a surrogate pair, which no file can hold.
    return text.translate(INVISIBLE).encode(errors="replace").decode()


def _from_hl7(text: str) -> str:
    if observations := HL7_OBSERVATION.findall(text):
        segments = hl7.parse("\r".join([HL7_HEADER, *observations])).segments("OBX")
        text = "\n".join(str(segment[5]) for segment in segments if len(segment) > 5)
    return HL7_ESCAPE.sub(lambda escape: HL7_MESSAGE.unescape(escape[0], HL7_FORMATTING), text)


def _from_rtf(text: str) -> str:
    try:
        return rtf_to_text(text, errors="replace")
    except (LookupError, OverflowError, TypeError, ValueError):
        return ""


def _from_html(text: str) -> str:
    if ESCAPED_HTML.search(text):
        text = html.unescape(text)
    if not HTML.search(text):
        return ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    pieces, unread = [], set()
    for node in BeautifulSoup(text, "html.parser").descendants:
        if node.parent and (node.parent.name in HTML_UNREAD or id(node.parent) in unread):
            unread.add(id(node))
            continue
        if isinstance(node.previous_sibling, Tag):
            pieces.append(HTML_ENDS.get(node.previous_sibling.name, ""))
        # Comments, styles and scripts are subclasses.
        if type(node) is NavigableString:
            pieces.append(str(node))
        elif isinstance(node, Tag) and node.get("type") in ("checkbox", "radio"):
            pieces.append("[x] " if node.has_attr("checked") else "[ ] ")
        elif isinstance(node, Tag):
            pieces.append(HTML_STARTS.get(node.name, ""))
    return re.sub(r"\n{3,}", "\n\n", "".join(pieces)).strip()
