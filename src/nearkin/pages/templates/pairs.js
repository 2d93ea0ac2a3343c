// Hides the cards and the unmatched rows that lack any word that was typed.
function filterRows() {
  const isWanted = matcherOf(byId("find").value);
  const items = [...document.querySelectorAll(".card, #unmatched tbody tr")];
  for (const item of items) {
    item.hidden = !isWanted([...item.querySelectorAll("th, td")].map((cell) => cell.textContent).join(" "));
  }
  const nShown = items.filter((item) => !item.hidden).length;
  byId("found").textContent = nShown < items.length ? `Showing ${nShown} of the ${items.length} on this page.` : "";
}

byId("find")?.addEventListener("input", filterRows);

const lists = document.querySelectorAll("#doubtful, #unmatched, #clear");
for (const section of lists.length > 1 ? lists : []) {
  const button = element("button", "", `↓ ${section.querySelector("h2").firstChild.textContent}`);
  button.addEventListener("click", () => section.scrollIntoView());
  byId("jumps").append(button);
}
