// The layout of document.html, for a PDF. Text from `report` is only ever shown, and never evaluated.
#let report = json(bytes(sys.inputs.document))
#let dim = rgb("#566370")
#let rule = rgb("#8793a0")
#let faint = rgb("#d9dfe5")
#let red = rgb("#b3200e")

#set document(title: report.title + ": " + report.kind)
#set text(
  font: ("DejaVu Sans", "Noto Sans CJK JP", "Noto Sans Devanagari", "Noto Sans Thai"),
  size: 8.8pt,
  fill: rgb("#17212b"),
)
#set page(
  paper: "a4",
  margin: (x: 16mm, top: 16mm, bottom: 18mm),
  footer: context text(7pt)[
    #report.footer #h(1fr) Page #counter(page).display() of #counter(page).final().first()
  ],
)
#set par(spacing: 0.95em)
#show heading: set text(11pt)
#show heading: set block(above: 6mm, below: 2.5mm)
// A very long word may break anywhere, so that it stays on the sheet.
#show regex("[\\x21-\\x7e]{30,}"): word => word.text.clusters().map(box).join()

#text(10pt, dim, report.kind)
#block(above: 3mm, text(17pt, weight: "bold", report.title))
#block(width: 100%, stroke: (y: 0.6pt + rule), inset: (y: 2.5mm), grid(
  columns: (auto, 1fr),
  column-gutter: 5mm,
  row-gutter: 2mm,
  ..report.facts.filter(((name, value)) => value != "").map(((name, value)) => (text(dim, name), value)).flatten(),
))

= Summary
#let edge = if report.is_alarm { red } else { rule }
#block(
  width: 100%,
  stroke: (left: 2mm + edge, rest: 0.6pt + edge),
  inset: (left: 4mm, rest: 2.5mm),
  text(weight: "bold", if report.is_alarm { text(red, report.verdict) } else { report.verdict }),
)
#list(..report.summary)

= The engineer's comments
#block(width: 100%, stroke: 0.6pt + faint, inset: 2.5mm, grid(columns: (0pt, 1fr), v(14mm), report.comments))
#block(breakable: false, above: 10mm, grid(
  columns: (3fr, 3fr, 2fr),
  column-gutter: 6mm,
  align: bottom,
  inset: (y: 1.5mm),
  ..(report.engineer, "", "").map(name => grid.cell(stroke: (bottom: 0.6pt), name)),
  ..("Engineer", "Signature", "Date").map(name => text(dim, name)),
))

#if report.scales.len() > 0 {
  heading[The scales]
  for paragraph in report.scales { par(paragraph) }
}

// As a browser does: each column gets room for its longest word, and what is left goes to those with more to show.
#let widths(header, rows, room) = {
  let padding = 2.5mm
  let widest(texts) = {
    let longest = texts.dedup().sorted(key: each => -each.len())
    calc.max(0pt, ..longest.slice(0, calc.min(8, longest.len())).map(each => measure(each).width)) + padding
  }
  let cells = range(header.len()).map(column => rows.map(row => row.at(column)))
  let least = cells.zip(header).map(((texts, name)) => {
    let parts = texts.dedup().map(each => if each.len() <= 20 { (each,) } else { each.split() }).flatten()
    calc.min(widest(parts + name.split()), 40mm)
  })
  let wanted = cells.zip(header, least).map(((texts, name, width)) => widest(texts + (name,)) - width + 1pt)
  let spare = room - least.sum()
  if spare < 0pt { return least.map(width => width / 1pt * 1fr) }
  least.zip(wanted).map(((width, more)) => width + spare * (more / wanted.sum()))
}

#for section in report.sections {
  heading(section.title)
  if section.text != "" { block(sticky: section.rows.len() > 0 or section.figure != none, section.text) }
  if section.rows.len() > 0 {
    set text(7.2pt)
    set table.cell(breakable: false)
    context table(
      columns: widths(section.header, section.rows, 178mm),
      stroke: (x, y) => (bottom: 0.6pt + faint),
      inset: (left: 0pt, right: 2mm, y: 1.5mm),
      table.header(..section.header.map(name => text(dim, name))),
      ..section.rows.flatten(),
    )
  }
  if section.figure != none { image(bytes(section.figure), format: "svg", width: 100%, alt: section.title) }
}
