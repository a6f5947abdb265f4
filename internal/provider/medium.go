package provider

// The types of media that can be sent.
const (
	MIMEPNG  = "image/png"
	MIMEJPEG = "image/jpeg"
	MIMEWebP = "image/webp"
	MIMEGIF  = "image/gif"
	MIMEPDF  = "application/pdf"
)

// A Medium is an image or a PDF that is sent with a prompt.
type Medium struct {
	Name, MIME    string
	Data          []byte
	Width, Height int // of an image, in pixels
	Pages         int // of a PDF
}

// A MediumError reports a file that cannot be sent.
type MediumError struct {
	Name    string
	Cause   string // CauseTooLarge, or CauseBadRequest for a file of the wrong type or a damaged one
	Problem string // completes a sentence whose subject is the file
}

func (e *MediumError) Error() string { return e.Name + " " + e.Problem }
