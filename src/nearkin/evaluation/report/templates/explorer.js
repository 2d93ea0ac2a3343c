"use strict";
// The table's text only ever enters the page as text nodes.
(() => {
  const byId = (id) => document.getElementById(id);
  const data = JSON.parse(byId("examples").textContent);
  const picker = byId("row");
  const percent = (share) => (share < 0.0005 ? "<0.1" : (100 * share).toFixed(1)) + "%";

  function element(tag, className, ...children) {
    const node = document.createElement(tag);
    node.className = className;
    node.append(...children);
    return node;
  }

  function bar(share, agrees) {
    const node = element("span", agrees ? "bar" : "bar against");
    node.style.width = 100 * share + "%";
    return node;
  }

  const number = (...children) => element("td", "number", ...children);
  const strong = (text) => element("strong", "", text);
  const rowName = (row) => (data.named ? `${row} · ${data.rows[row][0]}` : `${row}`);
  const measured = (list) => list.slice(data.named ? 1 : 0);
  const alignment = (at) => (measured(data.numeric)[at] ? "number" : "");
  const targetAlignment = data.classes ? "" : "number";

  function line(className, row, target, vote, distance, adjustment) {
    const cells = measured(data.rows[row]).map((text, at) =>
      element("td", alignment(at), text || element("span", "gap", "gap")));
    return element("tr", className,
      element("td", "", rowName(row)), element("td", targetAlignment, target),
      ...(data.adjusted ? [number(adjustment)] : []), number(...vote), number(distance), ...cells);
  }

  function headings() {
    const heading = (text, className) => element("th", className, text);
    return element("tr", "",
      heading("Row", ""), heading(data.target, targetAlignment),
      ...(data.adjusted ? [heading("Adjustment", "number")] : []),
      heading(data.classes ? "Vote" : "Weight", "number"), heading("Distance", "number"),
      ...measured(data.columns).map((name, at) => heading(name, alignment(at))));
  }

  function verdict(example) {
    const start = [`Row ${rowName(example.row)}: predicted `, strong(example.prediction)];
    if (!data.classes) return [...start, ", actual ", strong(example.actual), `, off by ${example.miss}.`];
    return example.loss ? [...start, ", but it is ", strong(example.actual), "."] : [...start, ", which is right."];
  }

  function remainder(example) {
    const count = (n) => n.toLocaleString("en") + (n === 1 ? " neighbour" : " neighbours");
    const hidden = example.count - example.neighbours.length;
    const shown = example.neighbours.reduce((sum, neighbour) => sum + neighbour[2], 0);
    return [
      `The marked line is the test row, followed by its ${count(example.count)}, nearest first.`,
      hidden ? `The list stops at ${example.neighbours.length}; the rest have ${percent(1 - shown)} of the weight.` : "",
      data.classes ? "Blue votes are for the actual class." : "",
      data.adjusted ? "The prediction is the weighted mean of target plus adjustment, which follows the trend from the neighbour to the test row." : "",
    ].join(" ");
  }

  function show() {
    const example = data.examples[picker.value];
    const most = Math.max(...example.neighbours.map((neighbour) => neighbour[2]));
    const lines = example.neighbours.map(([row, target, weight, distance, adjustment, agrees]) => {
      const meter = element("span", "meter", bar(weight / most, agrees || !data.classes));
      return line("", row, target, [meter, element("span", "share", percent(weight))], distance, adjustment);
    });
    byId("verdict").replaceChildren(...verdict(example));
    byId("votes").replaceChildren(...example.votes.flatMap(([label, share, agrees]) =>
      [element("span", "", `Votes for ${label}`), element("span", "track", bar(share, agrees)), element("span", "number", percent(share))]));
    byId("neighbours").replaceChildren(
      element("thead", "", headings(), line("chosen", example.row, example.actual, [], "", "")),
      element("tbody", "", ...lines));
    byId("neighbours").parentElement.scrollTop = 0;
    byId("rest").textContent = remainder(example);
    byId("previous").disabled = picker.selectedIndex === 0;
    byId("next").disabled = picker.selectedIndex === picker.length - 1;
  }

  function list() {
    const places = data.examples.map((_, at) => at);
    if (byId("order").value === "loss") places.sort((a, b) => data.examples[b].loss - data.examples[a].loss);
    picker.replaceChildren(...places.map((at) => {
      const { row, loss, actual, prediction, miss } = data.examples[at];
      const outcome = !data.classes ? `off by ${miss}` : loss ? `wrong (${actual} taken for ${prediction})` : `right (${actual})`;
      return new Option(`Row ${rowName(row)}: ${outcome}`, at);
    }));
    show();
  }

  function step(by) {
    picker.selectedIndex += by;
    show();
  }

  picker.addEventListener("change", show);
  byId("order").addEventListener("change", list);
  byId("previous").addEventListener("click", () => step(-1));
  byId("next").addEventListener("click", () => step(1));
  list();
})();
