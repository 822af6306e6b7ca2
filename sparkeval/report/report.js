"use strict";

async function runPacked(id) {
  const letters = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(letters.length).map((_, place) => letters.charCodeAt(place));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const script = document.createElement("script");
  script.textContent = await new Response(stream).text();
  document.head.append(script);
}

async function drawCharts() {
  await Promise.all(["plotly", "chart-specs"].map(runPacked));
  // The buttons are named one by one, because plotly's own set can hold links to its makers' site.
  const config = { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "resetScale2d"]] };
  // With no pointer to bring them up, they would always cover a corner of the chart.
  if (matchMedia("(hover: none)").matches) config.displayModeBar = false;
  for (const [place, element] of document.querySelectorAll(".chart").entries()) {
    const { data, layout } = window.charts[place];
    // On a touch screen a drag has to scroll the page.
    if (matchMedia("(pointer: coarse)").matches) layout.dragmode = false;
    await Plotly.newPlot(element, data, layout, config);
    await new Promise((resolve) => setTimeout(resolve));
  }
  document.body.dataset.drawn = "true";
}

// Rising, then falling, then back to the report's own order. Undefined values always come last.
function makeSortable(table) {
  const body = table.tBodies[0];
  const original = [...body.rows];
  const headings = [...table.tHead.rows[0].cells];
  const collator = new Intl.Collator(undefined, { numeric: true });
  headings.forEach((heading, column) => {
    const numeric = heading.classList.contains("n");
    const key = ({ cells }) => (numeric ? cells[column].dataset.v : cells[column].textContent);
    const compare = numeric ? (one, other) => one - other : collator.compare;
    heading.addEventListener("click", () => {
      const order = { null: "ascending", ascending: "descending" }[heading.getAttribute("aria-sort")];
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      let rows = original;
      if (order) {
        heading.setAttribute("aria-sort", order);
        const sign = order === "ascending" ? 1 : -1;
        const defined = original.filter(key).sort((one, other) => sign * compare(key(one), key(other)));
        rows = [...defined, ...original.filter((row) => !key(row))];
      }
      body.replaceChildren(...rows);
    });
  });
}

function makeFilter(input) {
  const card = input.closest(".card");
  input.addEventListener("input", () => {
    const wanted = input.value.trim().toLowerCase();
    const rows = [...card.querySelectorAll("tbody tr")];
    for (const row of rows) {
      const names = [...row.querySelectorAll("td:not(.n)")];
      row.hidden = !names.some((cell) => cell.textContent.toLowerCase().includes(wanted));
    }
    const matches = rows.filter((row) => !row.hidden).length;
    const message = matches ? `Showing ${matches} of ${rows.length} rows.` : `No row here matches "${input.value}".`;
    card.querySelector(".matches").textContent = wanted ? message : "";
  });
}

// In a notebook's frame, scrollIntoView would move the notebook too.
function makeJump(button) {
  button.addEventListener("click", () => {
    const target = document.getElementById(button.dataset.to);
    const covered = target.matches("section") ? target.parentNode.querySelector("nav").offsetHeight : 0;
    scrollTo(0, target.offsetTop - covered);
  });
}

// A chart keeps the width that it was drawn at, so the page takes the paper's width first and redraws them.
function fitCharts(toPaper) {
  document.body.classList.toggle("paper", toPaper);
  for (const chart of document.querySelectorAll(".js-plotly-plot")) {
    Plotly.relayout(chart, { width: toPaper ? chart.clientWidth : null, height: chart.clientHeight });
  }
}

document.querySelectorAll("table").forEach(makeSortable);
document.querySelectorAll("input").forEach(makeFilter);
document.querySelectorAll(".jump").forEach(makeJump);
addEventListener("beforeprint", () => fitCharts(true));
addEventListener("afterprint", () => fitCharts(false));
drawCharts();
