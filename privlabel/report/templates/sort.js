const collator = new Intl.Collator(undefined, { numeric: true });
document.addEventListener("click", (event) => {
  const header = event.target.closest("th");
  if (!header) return;
  const body = header.closest("table").tBodies[0];
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const rows = [...body.rows].sort((first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[header.cellIndex]);
    // Empty cells go last in either direction.
    if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
    return sign * ("v" in a.dataset ? a.dataset.v - b.dataset.v : collator.compare(a.textContent, b.textContent));
  });
  body.append(...rows);
});
