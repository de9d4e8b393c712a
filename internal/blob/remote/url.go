package remote

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// bucketName is what Google, Amazon or a compatible store may allow. It keeps a pasted login out of messages.
var bucketName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]+[A-Za-z0-9]$`)

const longestBucketName = 222

// Parse splits SCHEME://BUCKET/PATH, whose path is not percent-decoded. If the bucket has no valid name, b is nil.
// No mistake quotes a part that might hold a secret.
func Parse(raw string) (b *Bucket, name, where string, err error) {
	scheme, rest, _ := strings.Cut(raw, "://")
	scheme = strings.ToLower(scheme)
	rest, _, hasQuery := strings.Cut(rest, "?")
	name, where, _ = strings.Cut(rest, "/")
	if len(name) > longestBucketName || !bucketName.MatchString(name) {
		return nil, "", ".", fmt.Errorf("the URL must be %s://BUCKET/PATH, with only the bucket's name before the path; a login and a server's address go in variables", scheme)
	}
	if where, err = CleanPath(where); hasQuery {
		err = errors.Join(errors.New("a URL takes nothing after ?; a login goes in variables"), err)
	}
	return New(scheme+"://"+name, fmt.Sprintf("bucket %q", name)), name, where, err
}

// CleanPath returns the path of a URL as a bucket takes it, even if it is refused.
func CleanPath(where string) (clean string, err error) {
	if slices.Contains(strings.Split(where, "/"), "..") {
		err = errors.New("a path in the lake cannot hold .. as a part")
	}
	return path.Clean("./" + where), err
}

// PlainURL parses an http:// or https:// URL that has no login or query. It returns nil for anything else.
func PlainURL(raw string) *url.URL {
	u, err := url.Parse(raw)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || u.User != nil || u.RawQuery != "" {
		return nil
	}
	return u
}

// Trimmed returns getenv without the spaces around each value. A secret that is mounted from a file often ends in a line break.
func Trimmed(getenv func(string) string) func(string) string {
	return func(name string) string { return strings.TrimSpace(getenv(name)) }
}
