const MOST_PRINTED = 20;
const probabilityTitle = data.rankedClass === undefined ? "Probability" : `Probability of ${data.rankedClass}`;
// Where rows have no names, their text says best what they are.
const textColumn = data.cases.every(({ name, row }) => isUnnamed(name, row))
  ? data.columns.findIndex(({ kind }) => kind === "prose") : -1;
let picker;

const intervalText = ([low, high]) => `${low} to ${high}`;
const setText = ({ set, nInSet }) =>
  new Intl.ListFormat("en-GB", { type: "disjunction" }).format(nInSet > set.length ? [...set, counted(nInSet - set.length, "other")] : set);

function tile(label, value, className = "") {
  return element("div", `tile ${className}`, element("dt", "", label), element("dd", "", element("b", "", value)));
}

function opening(one) {
  const tiles = [tile("Prediction", one.prediction, "lead")];
  if (data.classes) {
    tiles.push(tile(probabilityTitle, percent(one.probability)));
    if (one.set) tiles.push(tile(`Could be (${data.coverage})`, setText(one), "wide"));
  } else {
    tiles.push(tile(`${data.coverage} interval`, one.interval ? intervalText(one.interval) : "unknown", "wide"));
  }
  return [
    element("h3", "verdict", ...titled(one.name, one.row)),
    element("dl", "tiles", ...tiles),
    one.drivers ? element("p", "drivers", element("span", "small", "Driven by "), one.drivers) : "",
  ];
}

function rangePicture([prediction, low, high]) {
  const band = placed(element("span", "band"), low);
  band.style.width = `${100 * (high - low)}%`;
  return element("span", "range", low === undefined ? "" : band, placed(element("span", "mark"), prediction));
}

function overviewCells(one) {
  if (data.classes) {
    const meter = element("span", "meter", bar(one.probability));
    return [
      textCell("td", "strong", one.prediction),
      numberCell(meter, element("span", "share", percent(one.probability))),
      textCell("td", "", one.set ? setText(one) : ""),
    ];
  }
  const [prediction, ...interval] = one.overview.texts;
  return [
    element("td", "number strong", prediction),
    numberCell(interval.length ? intervalText(interval) : "unknown"),
    element("td", "", rangePicture(one.overview.positions)),
  ];
}

function overview() {
  const lines = data.cases.map((one) => {
    const link = element("button", "link text", one.name);
    link.addEventListener("click", () => {
      picker.visit(one.row);
      byId("comparables").scrollIntoView();
    });
    return element("tr", "", element("th", "", link), ...overviewCells(one),
      ...(textColumn < 0 ? [] : [textCell("td", "prose", cellText(one.cells[textColumn]))]),
      element("td", "phrase", one.drivers));
  });
  const headings = data.classes
    ? [["", "Prediction"], ["number", probabilityTitle], ["", `Could be (${data.coverage})`]]
    : [["number", "Prediction"], ["number", `${data.coverage} interval`], ["", ""]];
  if (textColumn >= 0) headings.push(["", data.columns[textColumn].name]);
  const head = [["", "Row"], ...headings, ["", "Driven by"]].map(([kind, name]) => element("th", kind, name));
  const wrapper = scrolling(tableOf("pinned", element("tr", "", ...head), lines));
  wrapper.lastChild.classList.add("tall");
  return wrapper;
}

const view = (one) => caseView(one, opening(one));
const show = (row) => byId("case").replaceChildren(view(data.cases.find((one) => one.row === row)));

if (data.cases.length === 1) {
  show(data.cases[0].row);
} else {
  byId("overview").replaceChildren(overview());
  const choices = data.cases.map(({ row, name, prediction, cells }) => ({ row, name, detail: prediction, text: cells[textColumn] }));
  picker = rowPicker(choices, show);
  const isShort = data.cases.length <= MOST_PRINTED;
  byId("case").classList.toggle("unprinted", isShort);
  byId("printed-cases").replaceChildren(...(isShort
    ? data.cases.map(view)
    : [small(`With over ${MOST_PRINTED} rows, print has the comparables of the chosen row alone.`)]));
}
