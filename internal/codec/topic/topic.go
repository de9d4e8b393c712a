// Package topic is the codec for Pub/Sub's own schemas. A topic that has one gives each message attributes that name
// its revision and encoding, and takes only messages that meet it.
//
// A BINARY message is read by its revision. Any other is read as JSON, and by its revision only where that falls short.
// A [Sink] holds the results of any codec to the schema of the topic that they go to.
package topic

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/lakejoin/lakejoin/internal/codec"
	"github.com/lakejoin/lakejoin/internal/codec/schemas"
	"github.com/lakejoin/lakejoin/internal/config/setting"
	"github.com/lakejoin/lakejoin/internal/retry"
	"github.com/lakejoin/lakejoin/shared/pipeline"
)

const (
	attrName     = "googclient_schemaname"
	attrRevision = "googclient_schemarevisionid"
	attrEncoding = "googclient_schemaencoding"

	deletedRevision = "_deleted-schema-revision_"
)

const longestRevisionName = 800

var revisionName = regexp.MustCompile(`^projects/[^/@]+/schemas/[^/@]+(@[\w-]+)?$`)

// Service is Pub/Sub. Its methods are those of the transport's Schemas.
type Service interface {
	Revision(ctx context.Context, name string) (codec.Revision, error)
	OfSource(ctx context.Context) (*codec.TopicSchema, error)
	OfSink(ctx context.Context) (*codec.TopicSchema, error)
}

// Source is a [schemas.Source] of revisions. Make it with [NewCodec].
type Source struct {
	Service Service
	// Sink is nil unless results go to Pub/Sub.
	Sink *Sink
	Log  *slog.Logger

	codec     *schemas.Codec
	revisions schemas.Cache[*revision]
	// last is the plan for JSON that was made last.
	last atomic.Pointer[jsonPlan]
	// refusal is the last error that denied the login a revision.
	refusal atomic.Pointer[refusal]
	used    atomic.Bool
}

// revision is a schema that messages name. The Writer has it wrapped by [Sink.Fit].
type revision struct {
	schemas.Writer
	schema schema
}

// NewCodec returns the codec of messages that are JSON, or that name a revision.
func NewCodec(s *Source, asJSON bool) *schemas.Codec {
	s.codec = &schemas.Codec{Source: s, Plain: jsonCodec{source: s}, AsJSON: asJSON}
	return s.codec
}

// Used reports whether a result has been made by a revision, so that it is not the JSON that the message was.
func (s *Source) Used() bool { return s.used.Load() }

// AnyNamed reports whether any of the messages names a schema.
func AnyNamed(messages []pipeline.Message) bool {
	for i := range messages {
		if _, named := messages[i].Attribute(attrEncoding); named {
			return true
		}
	}
	return false
}

// Find implements [schemas.Source].
func (s *Source) Find(ctx context.Context, m *pipeline.Message) (*schemas.Writer, []byte, error) {
	if encoding, _ := m.Attribute(attrEncoding); string(encoding) != "BINARY" || wasConverted(m) {
		return nil, m.Body, nil
	}
	r, err := s.revisionOf(ctx, m)
	if err != nil {
		return nil, nil, err
	}
	if !s.used.Load() { // a store for each event would have the cores contend
		s.used.Store(true)
	}
	return &r.Writer, m.Body, nil
}

// wasConverted reports whether a Kafka record is a JSON object. Its headers may then be left from before it became one.
func wasConverted(m *pipeline.Message) bool {
	return m.Origin.IsKafka() && len(m.Body) > len("{}") && m.Body[0] == '{' && json.Valid(m.Body)
}

func (s *Source) revisionOf(ctx context.Context, m *pipeline.Message) (*revision, error) {
	var buffer [128]byte
	name, _ := m.Attribute(attrName)
	key := append(buffer[:0], name...)
	id, _ := m.Attribute(attrRevision)
	if len(id) > 0 {
		key = append(append(key, '@'), id...)
	}
	if r, known := s.revisions.Get(key); known {
		return r, nil
	}
	switch full := string(key); {
	case string(name) == codec.DeletedSchema || string(id) == deletedRevision:
		return nil, codec.Malformed("the message's Pub/Sub schema or its revision was deleted: give the schema's text as %s", setting.EventSchema.Flag())
	case len(full) > longestRevisionName || !revisionName.MatchString(full):
		return nil, codec.Malformed("the attributes %s and %s name no Pub/Sub schema", attrName, attrRevision)
	default:
		return s.revisions.Load(ctx, full, func(ctx context.Context) (*revision, error) { return s.fetch(ctx, full) })
	}
}

func (s *Source) fetch(ctx context.Context, name string) (*revision, error) {
	found, err := s.Service.Revision(ctx, name)
	if err == nil && s.Sink != nil {
		_, err = s.Sink.read(ctx) // read it now, since an outage while planning would pass for a wrong setting
	}
	if err != nil {
		return nil, err
	}
	return s.newRevision(name, found)
}

func (s *Source) newRevision(name string, found codec.Revision) (*revision, error) {
	name = "Pub/Sub schema " + name
	compiled, err := compile(found)
	if err != nil {
		return nil, schemas.Invalid(name, err)
	}
	return &revision{schemas.Writer{Schema: s.Sink.Fit(compiled), Name: name}, compiled}, nil
}

// Describe implements [schemas.Source] for the newest revision that the source's topic allows.
func (s *Source) Describe(ctx context.Context, derive schemas.Derive) (string, error) {
	p := s.last.Load()
	of, err := s.Service.OfSource(ctx)
	if err != nil || of == nil || len(of.Revisions) == 0 {
		text, unmet := p.check.describe(ctx)
		if unmet != nil && (err != nil || of == nil) && retry.IsLasting(unmet) {
			return "the sink's topic has a schema, which only events with a schema of their own can meet; theirs is not known before the first one", nil
		}
		return text, unmet
	}
	r, err := s.newRevision(of.Name+"@"+of.Revisions[0].ID, of.Revisions[0])
	if err != nil {
		return "", err
	}
	lines := []string{"events have the " + r.Name}
	var derived, met string
	if of.JSON {
		derived, met, err = p.describe(ctx, r)
	} else if derived, err = derive(r.Schema); err == nil && s.Sink != nil {
		met, err = s.Sink.Check(ctx)
	}
	if !of.JSON && derived != "" {
		lines[0] += ", in the encoding BINARY, so their results are not JSON but of that schema with the added fields"
	}
	if met != "" {
		lines = append(lines, met)
	}
	if derived != "" {
		lines = append(lines, "the schema to give the sink's topic is:", derived)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", r.Name, err)
	}
	return strings.Join(lines, "\n"), nil
}
