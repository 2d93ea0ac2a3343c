// Shows one prediction with the rows behind it. cases.py describes a case.
const ROOM_FOR_TWO_LABELS = 0.4; // of the number line
const percent = (share) => `${share > 0 && share < 0.0005 ? "<0.1" : (100 * share).toFixed(1)}%`;
const numberCell = (...children) => element("td", "number", ...children);

// A measured name would stand in the table twice.
const nameColumn = (one) => one.cells.findIndex((cell, at) =>
  cell === one.name && one.neighbours.every(([row]) => data.rows[row][at + 1] === data.rows[row][0]));
const shownColumns = (one) => [...data.columns.keys()].filter((at) => at !== nameColumn(one));

// Paper does not scroll, so the columns are dealt out over several tables. Widths are in characters.
function printedColumns(one) {
  const FULL_WIDTH = 92;
  const rows = [one.cells, ...one.neighbours.map(([row]) => data.rows[row].slice(1))];
  const groups = [[]];
  let room = FULL_WIDTH - (data.adjusted ? 64 : 42) - Math.min(longestWord(data.target), 42);
  for (const at of shownColumns(one)) {
    const { name, kind } = data.columns[at];
    const longestCell = Math.max(...rows.map((cells) => cells[at].length));
    const width = kind === "prose" ? 42 : 3 + Math.max(Math.min(longestWord(name), 42), Math.min(longestCell, 22));
    if (width > room) {
      groups.push([]);
      room = FULL_WIDTH;
    }
    groups.at(-1).push(at);
    room -= width;
  }
  return groups;
}

function voteBars(one) {
  const cells = one.votes.flatMap(({ target, weight, isFavoured }) => [
    element("span", "", target),
    element("span", "track", weight ? bar(weight, isFavoured ? "" : "against") : ""),
    element("span", "number", percent(weight)),
  ]);
  const title = `Votes of the ${counted(one.count, "neighbour")}, by ${data.target}`;
  return element("div", "", element("h4", "", title), element("div", "votes", ...cells));
}

// Says why the prediction is not simply the class with the most votes.
function decision({ leaders, nLeaders, prediction }) {
  const isTied = nLeaders > 1;
  if (!isTied && leaders[0] === prediction) return "";
  const names = leaders.map((name) => `“${name}”`).concat(nLeaders > leaders.length ? ["others"] : []);
  const state = isTied
    ? `The vote is tied between ${new Intl.ListFormat("en-GB").format(names)}.`
    : `${names[0]} has the most votes.`;
  const rule = data.thresholds
    ? `The threshold comes before the vote: ${data.thresholds}.`
    : "A tie goes to the class that comes first in sorted order.";
  return element("p", "alert decision", `${state} ${rule}`);
}

// The neighbours' values on one line, with the prediction and what else is known.
function numberLine(one) {
  const { prediction, actual, interval } = one.positions;
  const most = Math.max(...one.neighbours.map((neighbour) => neighbour[2]));

  function label(className, position, text) {
    const node = placed(element("span", `label ${className}`, text), position);
    node.style.transform = `translateX(${-100 * position}%)`; // so that it never leaves the line
    return node;
  }

  const parts = one.neighbours.map(([row, , weight, , , adjusted, position]) => {
    const dot = placed(element("span", "dot"), position);
    dot.style.width = dot.style.height = `${5 + 8 * Math.sqrt(weight / most)}px`;
    dot.title = `${data.rows[row][0]}: ${adjusted}`;
    return dot;
  });
  parts.push(placed(element("span", "mark"), prediction), label("above", prediction, `predicted ${one.prediction}`));
  if (interval) {
    const band = placed(element("span", "band"), interval[0]);
    band.style.width = `${100 * (interval[1] - interval[0])}%`;
    parts.unshift(band);
  }
  if (actual !== null) {
    parts.push(placed(element("span", "mark actual"), actual), label("below", actual, `actual ${one.actual}`));
  } else if (!interval) {
    parts.push(label("", 0, one.ends[0]), label("", 1, one.ends[1]));
  } else if (interval[1] - interval[0] > ROOM_FOR_TWO_LABELS) {
    parts.push(...interval.map((end, at) => label("", end, one.interval[at])));
  } else {
    parts.push(label("", (interval[0] + interval[1]) / 2, one.interval.join(" to ")));
  }
  const key = `Dots are the ${data.adjusted ? "adjusted " : ""}values of the nearest ${one.neighbours.length}, larger with more weight.`;
  return element("figure", "",
    element("div", "number-line", ...parts),
    element("figcaption", "", key + (interval ? " The band is the interval." : "")));
}

function columnHeading(at) {
  return textCell("th", data.columns[at].kind, data.columns[at].name);
}

// A cell of the top row, or else of the neighbour `row`.
function valueCell(one, at, row) {
  const value = row === undefined ? one.cells[at] : data.rows[row][at + 1];
  const { kind } = data.columns[at];
  const isTelling = value !== "" && kind !== "vector"; // A vector shows only its length.
  const isSame = row !== undefined && isTelling && value === one.cells[at];
  const shared = !isSame && one.shared?.[row]?.[at];
  const cell = textCell("td", kind, ...(shared ? withMarks(value, shared) : [cellText(value)]));
  // In a long text, the words may lie past the cut.
  if (shared && kind === "prose") cell.append(element("span", "text shared", `Shares: ${shared}`));
  cell.classList.toggle("same", isSame);
  return cell;
}

function neighbourTable(one, length, printed) {
  const most = Math.max(...one.neighbours.map((neighbour) => neighbour[2]));
  const targetKind = data.classes ? "label" : "number";

  const columns = shownColumns(one);
  const forEachColumn = (cellOf) => columns.map((at) => {
    const cell = cellOf(at);
    cell.classList.toggle("unprinted", !printed.includes(at));
    return cell;
  });

  function line(className, title, { target, adjustment = "", adjusted = "" }, weight, distance, cellOf) {
    return element("tr", className,
      textCell("th", "", ...title),
      textCell("td", `${targetKind} target`, target),
      ...(data.adjusted ? [numberCell(adjustment), numberCell(adjusted)] : []),
      element("td", "number weight", ...weight),
      numberCell(distance),
      ...forEachColumn(cellOf));
  }

  const summary = (className, title, part) => line(className, [title], part, [percent(part.weight)], "", () => element("td"));
  const subject = line("chosen", titled(one.name, one.row), { target: one.actual ?? "?" }, [], "", (at) => valueCell(one, at));
  const neighbours = one.neighbours.slice(0, length).map(([row, target, weight, distance, adjustment, adjusted]) => {
    const meter = element("span", "meter", bar(weight / most, !data.classes || target === one.favoured ? "" : "against"));
    const share = element("span", "share", percent(weight));
    const amounts = { target, adjustment, adjusted };
    const [name] = data.rows[row];
    const marked = element("span", "", ...withMarks(name, one.shared?.[row]?.[nameColumn(one)] ?? ""));
    return line("neighbour", titled(name, row, marked), amounts, [meter, share], distance, (at) => valueCell(one, at, row));
  });
  const rest = one.rests[length].map((part) => summary("rest", `${part.count.toLocaleString("en")} more`, part));
  const total = data.classes ? [] : [summary("total", "Weighted mean", one.total)];
  const headings = element("tr", "",
    element("th", "", "Row"), textCell("th", targetKind, data.target),
    ...[...(data.adjusted ? ["Adjustment", "Adjusted"] : []), data.classes ? "Vote" : "Weight", "Distance"]
      .map((name) => element("th", "number", name)),
    ...forEachColumn(columnHeading));
  return scrolling(tableOf("neighbours pinned", headings, [subject, ...neighbours, ...rest, ...total]));
}

function continuedTable(one, length, columns) {
  const line = (className, name, row) =>
    element("tr", className, textCell("th", "", name), ...columns.map((at) => valueCell(one, at, row)));
  const rows = one.neighbours.slice(0, length).map(([row]) => row);
  const areShort = [one.name, ...rows.map((row) => data.rows[row][0])].every((name) => name.length <= 20);
  const neighbours = rows.map((row) => line("", areShort ? data.rows[row][0] : `Row ${row}`, row));
  const headings = element("tr", "", element("th", "", "Row, continued"), ...columns.map(columnHeading));
  return tableOf("neighbours continued", headings, [line("chosen", areShort ? one.name : `Row ${one.row}`), ...neighbours]);
}

function tableKey(one, length) {
  const unlisted = one.rests[length].reduce((sum, part) => sum + part.count, 0);
  const together = `${unlisted.toLocaleString("en")} together${data.classes ? ", by class" : ""}`;
  const sentences = [
    `The top row is followed by its ${counted(one.count, "neighbour")}, nearest first`
      + (unlisted ? `: ${length} one by one, and the other ${together}.` : "."),
    one.count > data.k ? `There are more than ${data.k}, since rows at the same distance share the last place.` : "",
    data.classes ? `Blue votes are for the ${one.actual === null ? "predicted" : "actual"} class.` : "",
    data.adjusted ? "An adjustment moves a neighbour’s value by the trend between it and the top row." : "",
    data.columns.length ? "Shaded cells equal the top row’s." : "",
    Object.keys(one.shared ?? {}).length ? "Marked words are shared with it." : "",
  ];
  return element("p", "small key", sentences.join(" "));
}

// `verdict` is the page's own opening for the case.
function caseView(one, verdict) {
  const lengths = Object.keys(one.rests).map(Number);
  const [printed, ...continued] = printedColumns(one);
  const list = element("div");

  function showList(length) {
    const other = lengths.find((each) => each !== length);
    const label = other === one.count ? `List all ${other}` : `List ${other > length ? "" : "only "}the nearest ${other}`;
    const toggle = element("button", "link more", label);
    toggle.addEventListener("click", () => {
      showList(other);
      list.querySelector(".more").focus();
    });
    list.replaceChildren(
      neighbourTable(one, length, printed),
      other ? element("p", "unprinted", toggle) : "",
      element("div", "printed", ...continued.map((columns) => continuedTable(one, length, columns))),
      tableKey(one, length));
  }

  showList(lengths[0]);
  const picture = data.classes ? [voteBars(one), decision(one)] : [numberLine(one)];
  return element("article", "case", ...verdict, ...picture, list);
}
