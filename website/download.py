"""The source as a download, so that the site alone is enough to install gradfit."""

import io
import zipfile
from pathlib import Path

from website.markup import data_address

ROOT = Path(__file__).parents[1]
FILES = ["pyproject.toml", "README.md", "LICENSE"]
FOLDERS = ["src", "plugins/gradfit_plugins", "specs"]


def download_link() -> str:
    inside = [path for folder in FOLDERS for path in sorted((ROOT / folder).rglob("*"))]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in [*(ROOT / name for name in FILES), *inside]:
            if path.is_file() and "__pycache__" not in path.parts:
                archive.write(path, "gradfit" / path.relative_to(ROOT))
    address = data_address("application/zip", buffer.getvalue())
    link = f'<a class="md-button" download="gradfit.zip" href="{address}">Download gradfit.zip</a>'
    return f"<p>{link}</p>"
