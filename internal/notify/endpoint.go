package notify

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"unicode"
)

// endpoint is a secret URL, set directly or in a file. The file is read for each attempt, so it can be created or changed at run time.
type endpoint struct {
	// kind is webhook or heartbeat, as in the names of the flags.
	kind    string
	rawURL  string
	urlFile string
	// isDiscord is set under --webhook-format discord.
	isDiscord bool
}

func parseEndpoint(kind, rawURL, urlFile string) (endpoint, error) {
	e := endpoint{kind: kind, rawURL: strings.TrimSpace(rawURL), urlFile: strings.TrimSpace(urlFile)}
	switch {
	case strings.Contains(e.urlFile, "://"): // Errors quote the file name, which would leak the URL.
		return e, fmt.Errorf("--%s-url-file takes the name of a file: for the URL itself use --%[1]s-url", kind)
	case e.rawURL == "":
		return e, nil
	case e.urlFile != "":
		return e, fmt.Errorf("--%s-url and --%[1]s-url-file are both set: keep one", kind)
	}
	return e, e.Check()
}

// IsSet reports whether a URL or a URL file is configured.
func (e endpoint) IsSet() bool { return e.rawURL != "" || e.urlFile != "" }

// Check validates the current URL. It returns nil if none is configured.
func (e endpoint) Check() error {
	if !e.IsSet() {
		return nil
	}
	return e.setRequestURL(&http.Request{})
}

// setRequestURL sets the URL of req to the current URL of e, and resets its headers.
func (e endpoint) setRequestURL(req *http.Request) error {
	u, err := e.loadURL()
	if err != nil {
		return err
	}
	req.URL = u
	req.Header = http.Header{"User-Agent": {"restartd"}}
	return nil
}

func (e endpoint) loadURL() (*url.URL, error) {
	if e.urlFile != "" {
		return parseFile("--"+e.kind+"-url-file", e.urlFile, parseURL)
	}
	u, err := parseURL(e.rawURL)
	if err != nil {
		return nil, fmt.Errorf("--%s-url: %w", e.kind, err)
	}
	return u, nil
}

// parseURL parses text as an HTTP or HTTPS URL. Its errors never quote text, since the URL's path is a credential.
func parseURL(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil, errors.New("the URL is empty: give one such as https://example.com/hook")
	}
	if strings.ContainsFunc(text, unicode.IsSpace) {
		return nil, errors.New("the URL has a space or a line break in it: give one URL, with %20 for a space")
	}
	u, err := url.Parse(text)
	if err != nil {
		return nil, errors.New("the URL is malformed: write it without quotes, and check its port and any % escapes")
	}
	if (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" {
		return nil, errors.New("the URL must begin with https:// or http:// and a host")
	}
	return u, nil
}

// parseFile calls parse with the content of path, without a byte order mark. Errors begin with flag.
func parseFile[T any](flag, path string, parse func(string) (T, error)) (parsed T, err error) {
	const maxSize = 64 << 10
	// A pipe would block, or be empty on the second read.
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxSize) {
		return parsed, fmt.Errorf("%s %s: not a small regular file: name the file that holds the value", flag, path)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return parsed, fmt.Errorf("%s: %w: create the file and let restartd read it", flag, err)
	}
	parsed, err = parse(strings.TrimPrefix(string(text), "\uFEFF"))
	if err != nil {
		return parsed, fmt.Errorf("%s %s: %w", flag, path, err)
	}
	return parsed, nil
}
