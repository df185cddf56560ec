// A picture of two panels gets a second copy. On a phone, site.css shows one half of each.
for (const image of document.querySelectorAll("img.two-panels")) {
  const halves = Object.assign(document.createElement("span"), { className: "halves" });
  image.replaceWith(halves);
  halves.append(image, Object.assign(image.cloneNode(), { alt: "" }));
}

// A table that is too wide for the page, or squeezes a sentence into a narrow column, becomes a list
// in which each cell names its column.
function fitTables() {
  for (const table of document.querySelectorAll(".md-typeset table:not([class])")) {
    const names = [...table.querySelectorAll("th")].map((cell) => cell.textContent);
    for (const cell of table.querySelectorAll("td")) cell.dataset.column = names[cell.cellIndex] ?? "";
    delete table.dataset.stacked;
    const width = Math.max(table.scrollWidth, table.offsetWidth);
    const room = table.closest("article").clientWidth;
    const squeezed = (cell) => cell.textContent.length > 60 && cell.offsetWidth && cell.offsetWidth < 140;
    if (width > room || [...table.querySelectorAll("td")].some(squeezed)) table.dataset.stacked = "";
  }
}
addEventListener("load", fitTables);
addEventListener("resize", fitTables);
addEventListener("toggle", fitTables, true);
