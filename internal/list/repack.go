package list

import (
	"archive/zip"
	"bufio"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/volley/volley/internal/fault"
)

// What a workbook may unpack to.
const (
	maxUnpacked = 1 << 30
	// excelize keeps sheets and strings above this size on disk, and every other part in memory.
	heldSheetBytes = 1 << 20
	maxHeldBytes   = 32 << 20
	// maxStrings bounds its index of the shared strings, at 40 bytes each.
	maxStrings = 5_000_000
	maxDepth   = 50
)

var errUnpacksTooLarge = fault.TooLarge.New("too_large",
	"the workbook unpacks to over 1 GB, 5 million different texts or 32 MB of styles and small sheets: save the sheet as CSV UTF-8")

func damaged(err error) error {
	if errors.As(err, new(*fault.Error)) {
		return err
	}
	return fault.Invalid.New("invalid_workbook", "the workbook is damaged or cut off (%.200v): save it again, or as CSV UTF-8", err)
}

// repack copies the parts that hold cells to a file in dir, without unpacking them, and checks them
// on the way. excelize would load pictures and caches too, and takes damaged XML for a sheet's end.
func repack(content Content, dir string) (name string, err error) {
	archive, err := zip.NewReader(content, content.Size())
	if err != nil {
		return "", damaged(err)
	}
	parts, err := cellParts(archive)
	if err != nil {
		return "", err
	}
	file, err := os.Create(filepath.Join(dir, "list.xlsx"))
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	copied := zip.NewWriter(file)
	for _, part := range parts {
		if err := checkXML(part); err != nil {
			return "", damaged(err)
		}
		if err := copied.Copy(part); err != nil {
			return "", fmt.Errorf("keep the workbook in the temporary folder: %w", err)
		}
	}
	return file.Name(), copied.Close()
}

// cellParts can go by the sizes that the archive states, since package zip reads no further.
func cellParts(archive *zip.Reader) (parts []*zip.File, err error) {
	var unpacked, held uint64
	hasWorkbook := false
	for _, part := range archive.File {
		name := strings.ToLower(strings.ReplaceAll(part.Name, `\`, "/"))
		folder, base := path.Split(name)
		switch {
		case base == "workbook.xml":
			hasWorkbook = true
		case folder == "xl/worksheets/" && base != "", base == "sharedstrings.xml", base == "styles.xml":
		case base == "[content_types].xml", base == ".rels", base == "workbook.xml.rels":
		default:
			continue
		}
		size := min(part.UncompressedSize64, maxUnpacked+1)
		if onDisk := strings.HasPrefix(name, "xl/worksheets/sheet") || name == "xl/sharedstrings.xml"; !onDisk || size <= heldSheetBytes {
			held += size
		}
		if unpacked += size; unpacked > maxUnpacked || held > maxHeldBytes {
			return nil, errUnpacksTooLarge
		}
		parts = append(parts, part)
	}
	if !hasWorkbook {
		return nil, fault.Invalid.New("unsupported_file", "the file is an archive, or a spreadsheet of another kind: save it as .xlsx, or as CSV UTF-8")
	}
	return parts, nil
}

// checkXML reads a part to its checksum, and holds each row and each string to the size of a row.
func checkXML(part *zip.File) error {
	unpacked, err := part.Open()
	if err != nil {
		return err
	}
	defer unpacked.Close()
	source := &rationed{Reader: unpacked}
	decoder := xml.NewDecoder(bufio.NewReaderSize(source, 64<<10))
	var open []string
	for rowDepth, texts := 0, 0; ; {
		token, err := decoder.RawToken()
		if errors.Is(err, io.EOF) && len(open) == 0 {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s: %w", part.Name, err)
		}
		switch element := token.(type) {
		case xml.StartElement:
			name := element.Name.Local
			if open = append(open, name); rowDepth == 0 && (name == "row" || name == "si") {
				rowDepth = len(open)
			}
			if name == "si" {
				texts++
			}
			if len(open) > maxDepth || texts > maxStrings {
				return errUnpacksTooLarge
			}
		case xml.EndElement:
			if len(open) == 0 || open[len(open)-1] != element.Name.Local {
				return fmt.Errorf("%s: a stray end of <%s>", part.Name, element.Name.Local)
			}
			if open = open[:len(open)-1]; len(open) < rowDepth {
				rowDepth = 0
			}
		}
		if rowDepth == 0 {
			source.nextRow()
		}
	}
}
