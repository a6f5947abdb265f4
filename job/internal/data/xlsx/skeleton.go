package xlsx

const (
	schemas       = "http://schemas.openxmlformats.org/"
	sheetSchema   = schemas + "spreadsheetml/2006/main"
	relationTypes = schemas + "officeDocument/2006/relationships"
	contentTypes  = "application/vnd.openxmlformats-officedocument.spreadsheetml."
	relationsOpen = `<Relationships xmlns="` + schemas + `package/2006/relationships">`
)

// fixedParts are the files that are the same in every workbook that is written.
var fixedParts = []struct{ name, content string }{
	{"[Content_Types].xml", `<Types xmlns="` + schemas + `package/2006/content-types">` +
		`<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>` +
		`<Default Extension="xml" ContentType="application/xml"/>` +
		`<Override PartName="/xl/workbook.xml" ContentType="` + contentTypes + `sheet.main+xml"/>` +
		`<Override PartName="/xl/styles.xml" ContentType="` + contentTypes + `styles+xml"/>` +
		`<Override PartName="/xl/worksheets/sheet1.xml" ContentType="` + contentTypes + `worksheet+xml"/></Types>`},
	{"_rels/.rels", relationsOpen +
		`<Relationship Id="rId1" Type="` + relationTypes + `/officeDocument" Target="xl/workbook.xml"/>` +
		`</Relationships>`},
	{"xl/_rels/workbook.xml.rels", relationsOpen +
		`<Relationship Id="rId1" Type="` + relationTypes + `/worksheet" Target="worksheets/sheet1.xml"/>` +
		`<Relationship Id="rId2" Type="` + relationTypes + `/styles" Target="styles.xml"/></Relationships>`},
	{"xl/styles.xml", `<styleSheet xmlns="` + sheetSchema + `">` +
		`<numFmts count="3"><numFmt numFmtId="164" formatCode="yyyy\-mm\-dd"/>` +
		`<numFmt numFmtId="165" formatCode="yyyy\-mm\-dd\ hh:mm:ss"/>` +
		`<numFmt numFmtId="166" formatCode="hh:mm:ss"/></numFmts>` +
		`<fonts count="2"><font><sz val="11"/><name val="Calibri"/></font>` +
		`<font><b/><sz val="11"/><name val="Calibri"/></font></fonts>` +
		`<fills count="2"><fill><patternFill patternType="none"/></fill>` +
		`<fill><patternFill patternType="gray125"/></fill></fills>` +
		`<borders count="1"><border/></borders><cellStyleXfs count="1"><xf/></cellStyleXfs>` +
		`<cellXfs count="6"><xf xfId="0"/>` +
		`<xf xfId="0" numFmtId="49" applyNumberFormat="1"/>` +
		`<xf xfId="0" numFmtId="49" applyNumberFormat="1" fontId="1" applyFont="1"/>` +
		`<xf xfId="0" numFmtId="164" applyNumberFormat="1"/>` +
		`<xf xfId="0" numFmtId="165" applyNumberFormat="1"/>` +
		`<xf xfId="0" numFmtId="166" applyNumberFormat="1"/></cellXfs>` +
		`<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>`},
}

// The styles of a cell, as attributes. They count the cellXfs above from 0.
const (
	textStyle      = ` s="1"` // It keeps a cell that is edited from becoming a formula.
	headerStyle    = ` s="2"`
	dateStyle      = ` s="3"`
	timestampStyle = ` s="4"`
	clockStyle     = ` s="5"`
)

const (
	sheetPart = "xl/worksheets/sheet1.xml"
	// sheetStart freezes the first row, so that the header stays in view.
	sheetStart = `<worksheet xmlns="` + sheetSchema + `"><sheetViews><sheetView workbookViewId="0">` +
		`<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>`

	mainPart = "xl/workbook.xml"
	// mainFormat takes the range of the filter, which spreadsheets look up by this name.
	mainFormat = `<workbook xmlns="` + sheetSchema + `" xmlns:r="` + relationTypes + `">` +
		`<bookViews><workbookView/></bookViews>` +
		`<sheets><sheet name="results" sheetId="1" r:id="rId1"/></sheets><definedNames>` +
		`<definedName name="_xlnm._FilterDatabase" localSheetId="0" hidden="1">results!%s</definedName>` +
		`</definedNames></workbook>`
)
