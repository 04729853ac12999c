package manifest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const byteOrderMark = "\uFEFF"

// decodeText returns UTF-8 with LF line endings and no byte order marks.
func decodeText(data []byte) (string, error) {
	text, err := string(data), error(nil)
	switch {
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}):
		text, err = decodeUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}):
		text, err = decodeUTF16(data, binary.BigEndian)
	}
	if err != nil {
		return "", err
	}

	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
	for i, line := range lines {
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return "", fmt.Errorf("line %d is not UTF-8 text: save the file as UTF-8", i+1)
		}
		// Files that were joined keep a mark each.
		lines[i] = strings.TrimLeft(line, byteOrderMark)
	}
	return strings.Join(lines, "\n"), nil
}

func decodeUTF16(data []byte, order binary.ByteOrder) (string, error) {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	runes := utf16.Decode(units)
	// Decode replaces what it cannot read, which a round trip shows.
	if len(data)%2 != 0 || !slices.Equal(units, utf16.Encode(runes)) {
		return "", errors.New("it starts as UTF-16, but is damaged or mixes encodings: save the file as UTF-8")
	}
	return string(runes), nil
}
