function verdict({ name, row, prediction, actual, miss, loss }) {
  const end = !data.classes ? [", actual ", strong(actual), `, off by ${miss}.`]
    : loss ? [", but it is ", strong(actual), "."] : [", which is right."];
  return element("p", "verdict", ...titled(name, row), ": predicted ", strong(prediction), ...end);
}

function choices() {
  const cases = [...data.cases];
  if (byId("order").value === "loss") cases.sort((a, b) => b.loss - a.loss);
  return cases.map(({ row, name, loss, actual, prediction, miss }) => {
    const detail = !data.classes ? `off by ${miss}` : loss ? `wrong (${actual} taken for ${prediction})` : `right (${actual})`;
    return { row, name, detail };
  });
}

const picker = rowPicker(choices(), (row) => {
  const one = data.cases.find((each) => each.row === row);
  byId("case").replaceChildren(caseView(one, [verdict(one)]));
});
byId("order").addEventListener("change", () => picker.reorder(choices()));
