// Chooses one of `choices` and calls show(row). Each has a `row` and a `name`, and may have a
// `detail` to list and a `text` to find it by. The address holds the row, so that Back, a reload
// and a link all bring the picker and the view to the same one.
function rowPicker(choices, show) {
  const [find, select] = [byId("find"), byId("row")];
  const isKnown = (row) => choices.some((choice) => choice.row === row);
  let current;

  function list(some) {
    select.replaceChildren();
    for (const { row, name, detail } of some) {
      const title = isUnnamed(name, row) ? name : `${name} (row ${row})`;
      select.append(new Option(detail ? `${title}: ${detail}` : title, row));
    }
  }

  function display(row) {
    current = row;
    select.value = row;
    byId("previous").disabled = select.selectedIndex === 0;
    byId("next").disabled = select.selectedIndex === select.length - 1;
    show(row);
  }

  function choose(row, change = "replaceState") {
    display(row);
    history[change](null, "", `${location.href.split("#")[0]}#row=${row}`);
  }

  function listAll() {
    find.value = "";
    byId("found").textContent = "";
    list(choices);
  }

  function matches(typed) {
    const isWanted = matcherOf(typed);
    const isExact = ({ row, name }) => [`${row}`, `row ${row}`, folded(name)].includes(folded(typed).trim());
    const found = choices.filter(({ row, name, text = "" }) => isWanted(`row ${row} ${name} ${text}`));
    return [...found.filter(isExact), ...found.filter((choice) => !isExact(choice))];
  }

  function search() {
    if (!find.value.trim()) {
      list(choices);
      byId("found").textContent = "";
      return display(current);
    }
    const found = matches(find.value);
    byId("found").textContent = found.length
      ? `Found ${counted(found.length, "row")}.`
      : "No row on this page has that name.";
    if (!found.length) return;
    list(found);
    choose(found[0].row);
  }

  function restore() {
    const row = Number(/^#row=(\d+)$/.exec(location.hash)?.[1]);
    listAll();
    display(isKnown(row) ? row : choices[0].row);
  }

  const step = (by) => choose(Number(select.options[select.selectedIndex + by].value));
  find.addEventListener("input", search);
  select.addEventListener("change", () => step(0));
  byId("previous").addEventListener("click", () => step(-1));
  byId("next").addEventListener("click", () => step(1));
  addEventListener("popstate", restore);
  restore();

  return {
    visit(row) {
      listAll();
      choose(row, "pushState");
    },
    reorder(ordered) {
      choices = ordered;
      listAll();
      choose(choices[0].row);
    },
  };
}
