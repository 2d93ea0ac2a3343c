const GRADES = ["very alike", "alike", "differs", "differs a lot"];
const MOST_SIDE_BY_SIDE = 8;
const MOST_PICTURED = 30;
const openable = new Set(data.choices);
let picker;

function rowOf(row) {
  const [name, positions, ...cells] = data.rows[row];
  return { row, name, positions, cells };
}

function neighboursOf(row) {
  return (data.lists[row] ?? []).map(([other, distance, alike, differs, grades], at) =>
    ({ ...rowOf(other), rank: at + 1, distance, alike, differs, grades }));
}

const badge = (rank) => element("span", "badge", `${rank}`);

// In sentences, the words that `alike` names stand out.
function valueCell({ cells, alike = "" }, at) {
  const { name, kind } = data.columns[at];
  if (kind !== "prose" || !cells[at]) return textCell("td", kind, cellText(cells[at]));
  return textCell("td", kind, ...withMarks(cells[at], alike.split(`${name} (`)[1]?.split(")")[0] ?? ""));
}

function nameOf({ row, name, rank }) {
  if (!rank || !openable.has(row)) return element("span", "text", name);
  const link = element("button", "link text", name);
  link.addEventListener("click", () => {
    picker.visit(row);
    scrollTo(0, 0);
  });
  return link;
}

function nearestTable(subjects, neighbours) {
  const amount = (neighbour) => Number(neighbour.distance.replaceAll(",", ""));
  const furthest = Math.max(...neighbours.map(amount));
  const beside = data.beside.map((at) => data.columns[at]);

  function phrase(label, text) {
    const cell = element("td", "phrase", text);
    if (text) cell.dataset.label = label;
    return cell;
  }

  function line(one) {
    const title = element("span", "", ...titled(one.name, one.row, nameOf(one)));
    const distance = one.rank
      ? [element("span", "meter", bar(amount(one) / furthest || 0, "plain")), one.distance + data.unit]
      : [];
    const values = data.beside.map((at) => {
      const cell = valueCell(one, at);
      cell.dataset.label = data.columns[at].name;
      return cell;
    });
    return element("tr", one.rank ? "" : "chosen",
      element("th", "", element("span", "title", one.rank ? badge(one.rank) : element("span", "pin"), title)),
      element("td", "number distance", ...distance),
      ...values,
      phrase("Alike in", one.alike ?? ""),
      phrase("Differs in", one.differs ?? ""));
  }

  const headings = element("tr", "",
    element("th", "", "Row"), element("th", "number", "Distance"),
    ...beside.map(({ name, kind }) => textCell("th", kind, name)),
    element("th", "", "Alike in"), element("th", "", "Differs in"));
  return scrolling(tableOf("", headings, [...subjects, ...neighbours].map(line)));
}

// A histogram of all rows, with the chosen row's mark and a dot for each neighbour.
function spreadCell(at, subjects, neighbours) {
  const bins = (data.spreads[at] ?? []).map((height) => {
    const bin = element("span", "bin");
    bin.style.height = `${height}%`;
    return bin;
  });
  const marks = (rows, className) => rows
    .filter(({ positions }) => positions[at] !== null)
    .map(({ name, positions }) => Object.assign(placed(element("span", className), positions[at] / 100), { title: name }));
  return element("td", "scale", element("span", "spread", ...bins, ...marks(neighbours, "dot"), ...marks(subjects, "mark")));
}

function contrastTable(subjects, neighbours) {
  const hasSpreads = data.spreads.some(Boolean);

  function graded(neighbour, at) {
    const grade = neighbour.grades[at];
    const cell = valueCell(neighbour, at);
    cell.classList.add(`grade-${grade}`);
    cell.title = GRADES[grade] ?? "";
    return cell;
  }

  function own(subject, at) {
    const cell = valueCell(subject, at);
    cell.classList.add("own");
    return cell;
  }

  const headings = element("tr", "",
    element("th", "", "Column"),
    ...subjects.map((subject) => element("th", "own", element("span", "pin"), nameOf(subject))),
    ...neighbours.map((neighbour) => element("th", "", badge(neighbour.rank), nameOf(neighbour))),
    hasSpreads ? element("th", "scale", "Among all rows") : "");
  const lines = data.spreads.map((_, at) => element("tr", "",
    textCell("th", "", data.columns[at].name),
    ...subjects.map((subject) => own(subject, at)),
    ...neighbours.map((neighbour) => graded(neighbour, at)),
    hasSpreads ? spreadCell(at, subjects, neighbours) : ""));
  const table = tableOf("pinned", headings, lines);
  table.style.setProperty("--rows", subjects.length + neighbours.length);
  return scrolling(table);
}

function legend() {
  const key = (className, text) => element("span", "", element("span", className), text);
  const marks = data.spreads.some(Boolean) ? [key("pin", "chosen"), key("dot", "a neighbour")] : [];
  return element("p", "legend small", ...GRADES.map((text, grade) => key(`swatch grade-${grade}`, text)), ...marks);
}

// Counts the rows that fit side by side on paper with no word broken. Widths are in characters.
function fittingOnPaper(rows) {
  const FULL_WIDTH = 108;
  const pictured = data.columns.slice(0, data.spreads.length);
  const widest = (texts, most) => Math.min(Math.max(...texts.map(longestWord)), most);
  const names = 1.15 * widest(rows.map(({ name }) => name), 20); // They are in bold.
  const cells = widest(rows.flatMap(({ cells }) => cells.slice(0, pictured.length)), 16);
  const width = pictured.some(({ kind }) => kind === "prose") ? 24 : 2 + Math.max(names, cells);
  const room = FULL_WIDTH - widest(pictured.map(({ name }) => name), 42) - (data.spreads.some(Boolean) ? 16 : 2);
  return Math.min(Math.floor(room / width), MOST_SIDE_BY_SIDE);
}

// Deals the neighbours out evenly over tables of at most `sideBySide` rows.
function contrastTables(subjects, neighbours, sideBySide) {
  const nTables = Math.ceil(neighbours.length / Math.max(sideBySide - subjects.length, 1));
  const size = Math.ceil(neighbours.length / nTables);
  const tables = [];
  for (let start = 0; start < neighbours.length; start += size) {
    tables.push(contrastTable(subjects, neighbours.slice(start, start + size)));
  }
  return tables;
}

function picture(subjects, neighbours) {
  const pictured = neighbours.slice(0, MOST_PICTURED);
  const onScreen = Math.max(MOST_SIDE_BY_SIDE, subjects.length + 3);
  return [
    legend(),
    element("div", "tables unprinted", ...contrastTables(subjects, pictured, onScreen)),
    element("div", "tables printed", ...contrastTables(subjects, pictured, fittingOnPaper([...subjects, ...pictured]))),
    pictured.length < neighbours.length ? small(`Only the nearest ${MOST_PICTURED} are pictured.`) : "",
  ];
}

function show(rows) {
  const subjects = rows.map(rowOf);
  const neighbours = neighboursOf(rows[0]);
  const none = neighbours.length ? "" : element("p", "alert", "No other row passes the filter.");
  byId("nearest").replaceChildren(nearestTable(subjects, neighbours), none);
  byId("picture").replaceChildren(...picture(subjects, neighbours));
  const isOneText = data.spreads.length === 1 && data.beside.includes(0) && !data.spreads[0];
  byId("contrasts").hidden = !neighbours.length || isOneText; // The list has said it all.
}

if (data.choices) {
  picker = rowPicker(data.choices.map(rowOf), (row) => {
    byId("subject").textContent = rowOf(row).name;
    show([row]);
  });
} else {
  show(data.subjects);
}
