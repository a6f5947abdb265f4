package job

import (
	"context"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job/internal/data/postgres"
)

// CausePacked is the cause by which [Retry] selects the rows that were answered in a pack.
const CausePacked = "packed"

// Retry gives a job's failed rows a new set of attempts, and updates its results. It leaves pending rows to [Run].
// With a cause it takes only the rows that failed for that. [CausePacked] asks packed rows again, alone.
//
// It uses the Spec of the job's last run, or of its job file if name is one. Change, if set, may alter that, though
// not what shapes the answers, and must supply the settings that were not recorded because they may hold a secret.
// If it sets Targets that the job did not have, the rows go only to those.
//
// The summary is nil if there was no row to retry, or the job did not get as far as its calls.
func Retry(ctx context.Context, name, cause string, change func(*Spec) error, opts Options) (s *Summary, err error) {
	job, path, err := openNamed(name)
	if err != nil {
		return nil, err
	}
	defer closeNamed(job, &err)
	status, d, err := describe(job)
	if err != nil {
		return nil, err
	}
	var causes []string
	if cause != CausePacked {
		if causes, err = Causes(status.Causes, cause); err != nil || len(causes) == 0 {
			return nil, err
		}
	}
	spec, elsewhere, err := retrySpec(name, path, &d, change)
	if err != nil {
		return nil, err
	}
	if cause == CausePacked {
		if d.Embedding {
			return nil, invalidf("embeddings are the same alone as in a call of many, so none needs asking again")
		}
		spec.Pack = 0
	}

	r, err := newRunnerWithTargets(spec, opts, true)
	if err != nil {
		return nil, err
	}
	r.job = job
	defer r.close()
	if err := r.prepareRetry(ctx, path, d, elsewhere); err != nil {
		return nil, err
	}
	options := r.batchOptions()
	options.OnlyRetry = true
	options.Retry = func(cause string) bool { return slices.Contains(causes, cause) }
	if cause == CausePacked {
		options.MaxShared = 1
	}
	return r.send(ctx, options)
}

// openNamed opens for writing the journal that a name stands for, as in [Find].
func openNamed(name string) (job *batch.Job, path string, err error) {
	path, err = Find(name)
	if err != nil {
		return nil, "", err
	}
	job, err = openJournal(path)
	return job, path, err
}

// closeNamed closes what [openNamed] opened, and updates the error of the function that defers it.
func closeNamed(job *batch.Job, err *error) {
	r := runner{job: job}
	*err = r.closeJournal(*err)
}

// Causes returns the causes in counts, the commonest first, or only the one that is asked for.
func Causes(counts map[string]int, only string) ([]string, error) {
	causes := slices.Sorted(maps.Keys(counts))
	slices.SortStableFunc(causes, func(a, b string) int { return counts[b] - counts[a] })
	switch {
	case only == "" || len(causes) == 0:
		return causes, nil
	case counts[only] == 0:
		return nil, withRemedy(invalidf("no row failed for the cause %q", only),
			"the causes are %s", strings.Join(causes, ", "))
	}
	return []string{only}, nil
}

// retrySpec returns the Spec for a retry, and whether it names new targets for the rows.
func retrySpec(name, journal string, d *description, change func(*Spec) error) (spec Spec, elsewhere bool, err error) {
	spec = d.Spec
	spec.Input = d.Source
	toServer := slices.Contains(d.Withheld, "out") || postgres.IsURL(spec.Out) || strings.HasPrefix(spec.Out, "{{")
	if !toServer {
		spec.Out = outBeside(journal, spec.Out)
	}
	if strings.EqualFold(filepath.Ext(name), FileExt) {
		if spec, err = ReadFile(name); err != nil {
			return spec, false, err
		}
	}
	before := spec
	if change != nil {
		if err := change(&spec); err != nil {
			return spec, false, err
		}
	}
	if spec.Out != before.Out && (!toServer || !strings.Contains(spec.Out, ":")) {
		return spec, false, withRemedy(invalidf("a retry updates the job's own results"), "an export writes them elsewhere")
	}
	if missing := slices.DeleteFunc(slices.Clone(d.Withheld), spec.has); len(missing) > 0 {
		return spec, false, invalidf("give `%s` again: what may hold a secret is not recorded",
			strings.Join(missing, "` and `"))
	}
	spec.Sample, spec.Random = 0, false
	elsewhere = !reflect.DeepEqual(spec.Targets, before.Targets) && !slices.Contains(d.Withheld, "target")
	if elsewhere {
		spec.Provider, spec.Model, spec.BaseURL, spec.KeyEnv, spec.Headers = "", "", "", "", nil
	}
	return spec, elsewhere, nil
}

// prepareRetry checks that the Spec asks what the job does, and readies the destination.
func (r *runner) prepareRetry(ctx context.Context, journal string, d description, elsewhere bool) (err error) {
	r.attachFrom = d.AttachFrom
	if err := r.openAttachments(); err != nil {
		return err
	}
	if elsewhere {
		err = r.newTask(d.identity())
	} else {
		err = r.chooseTask(&d)
	}
	if err != nil {
		return err
	}
	if r.task.Settings() != d.Settings && r.task.Format1Settings() != d.Settings {
		return withRemedy(invalidf("a retry cannot change what shapes the answers"),
			"run the job with the new settings and `redo`")
	}
	if (elsewhere || len(r.targets) > 1) && !d.Model {
		d.Model = true
		if err := r.job.SetDescription(d.encode()); err != nil {
			return err
		}
	}
	r.description = d
	if r.dest, err = r.newDestination(); err != nil {
		return err
	}
	r.dest.journal = journal
	return r.dest.ready(ctx, r.job, d.Layout)
}

// identity is what the job's answers are filed under. Format 1 had only one target.
func (d *description) identity() identity {
	if d.Identity != (identity{}) {
		return d.Identity
	}
	return identity{strings.ToLower(d.Spec.Provider), d.Spec.Model}
}
