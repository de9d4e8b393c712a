package adls

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/lakejoin/lakejoin/internal/blob/remote"
)

const urlForm = "abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH"

// Only Microsoft's own domains, so that a mistyped host is never sent a token. The groups are what stands before and after dfs or blob.
var (
	accountHost = regexp.MustCompile(`^([a-z0-9]+)\.(?:dfs|blob)\.(core\.(?:windows\.net|usgovcloudapi\.net|chinacloudapi\.cn))$`)
	zoneHost    = regexp.MustCompile(`^([a-z0-9]+\.z\d{1,2})\.(?:dfs|blob)\.(storage\.azure\.net)$`)
	// It is global, regional, or a workspace's private link.
	oneLakeHost = regexp.MustCompile(`^((?:[a-z0-9]+-)*onelake|[0-9a-f]{32}\.z[0-9a-f]{2})\.(?:dfs|blob)\.(fabric\.microsoft\.com)$`)

	containerName = regexp.MustCompile(`^\$?[a-z0-9-]+$`)
	// A colon would make it a user and a password.
	workspaceName = regexp.MustCompile(`^[^/:@\pC]*[^/:@\pC.][^/:@\pC]*$`)
)

const longestContainerName = 63

// address is the container that a URL names. In OneLake that is a workspace.
type address struct {
	account, blobHost, container string
	oneLake                      bool
	// root is the URL up to the path, as the user spelt it.
	root string
}

// parseHost returns the zero address for a host that is not a store of Microsoft's.
func parseHost(host string) address {
	for _, form := range []*regexp.Regexp{accountHost, zoneHost, oneLakeHost} {
		if match := form.FindStringSubmatch(strings.ToLower(host)); match != nil {
			a := address{blobHost: match[1] + ".blob." + match[2], oneLake: form == oneLakeHost}
			if a.account, _, _ = strings.Cut(match[1], "."); a.oneLake {
				a.account = "onelake"
			}
			return a
		}
	}
	return address{}
}

// parseURL returns the container and the path in it. No mistake quotes a part that might hold a secret.
func parseURL(raw string) (a address, where string, mistakes []error) {
	scheme, rest, _ := strings.Cut(raw, "://")
	rest, _, hasQuery := strings.Cut(rest, "?")
	if hasQuery {
		mistakes = append(mistakes, errors.New("a URL takes nothing after ?; a shared access signature goes in "+sasVariable))
	}
	host, where, _ := strings.Cut(rest, "/")
	scheme = strings.ToLower(scheme)
	root, container := scheme+"://"+host, ""
	switch scheme {
	case "abfss", "abfs":
		// As in Hadoop, the path is not percent-decoded: partition folders have such escapes in their real names.
		container, host, _ = strings.Cut(host, "@")
	case "https":
		container, _, _ = strings.Cut(where, "/")
		root += "/" + container
		if plain, err := url.PathUnescape(where); err == nil {
			where = plain
		} else {
			mistakes = append(mistakes, errors.New("in an https:// URL a percent sign is written %25"))
		}
		container, where, _ = strings.Cut(where, "/")
	}
	a = parseHost(host)
	a.root, a.container = root, container
	switch {
	case a.oneLake && !workspaceName.MatchString(container):
		return address{}, ".", append(mistakes, errors.New("the URL must be abfss://WORKSPACE@onelake.dfs.fabric.microsoft.com/ITEM.Lakehouse/PATH, or its https:// form"))
	case !a.oneLake && (a.account == "" || !containerName.MatchString(container) || len(container) > longestContainerName):
		return address{}, ".", append(mistakes, fmt.Errorf(
			"the URL must be %s or https://ACCOUNT.dfs.core.windows.net/CONTAINER/PATH, with the container in lower case, or name a host of OneLake or of a DNS zone; "+
				"an emulator's address goes in the BlobEndpoint of %s", urlForm, connectionVariable))
	}
	where, err := remote.CleanPath(where)
	return a, where, append(mistakes, err)
}
