package chaos

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (s *story) createLabelled(r ref, labels map[string]string) {
	s.create(r)
	s.record(r, false, func(meta *metav1.ObjectMeta) { meta.Labels = labels })
}

func TestTheCheckerFindsLostTreasuresAndHoldsThatWaitForEachOther(t *testing.T) {
	top, treasure := ref{"Chest", "n", "top"}, ref{"Secret", "n", "treasure"}
	ns, account, database, credentials := ref{Kind: "Namespace", Name: "m"}, ref{"ServiceAccount", "m", "orders"}, ref{"Database", "m", "orders"}, ref{"ConfigMap", "m", "credentials"}
	for name, test := range map[string]struct {
		play                 func(*story)
		wrongful, deadlocked int
	}{
		"an owner goes, and the treasure stays":    {play: func(s *story) { s.force(top) }},
		"the collector takes the treasure":         {play: func(s *story) { s.force(top); s.remove(treasure) }, wrongful: 1},
		"a user deletes it":                        {play: func(s *story) { s.force(treasure) }, wrongful: 1},
		"it goes by an override":                   {play: func(s *story) { s.overridden[top.Name] = true; s.force(top); s.remove(treasure) }},
		"another hoard was overridden":             {play: func(s *story) { s.overridden["other"] = true; s.remove(treasure) }, wrongful: 1},
		"it goes while Belay is down":              {play: func(s *story) { s.unasked[treasure] = true; s.remove(treasure) }},
		"only its owner went while Belay was down": {play: func(s *story) { s.unasked[top] = true; s.force(top); s.remove(treasure) }, wrongful: 1},
		"a cycle is broken":                        {play: func(s *story) { s.ask(ns); s.remove(database, account, credentials, ns) }},
		"a cycle isn't":                            {play: func(s *story) { s.ask(ns) }, deadlocked: 1},
		"one policy cancels another's hold":        {play: func(s *story) { s.ask(ns); s.remove(credentials, database, account, ns) }, wrongful: 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := &story{history: newHistory(), objects: map[ref]*metav1.ObjectMeta{}, now: time.Now()}
			s.createLabelled(top, map[string]string{labelHoard: top.Name})
			s.createLabelled(treasure, map[string]string{labelHoard: top.Name, labelLoss: "true"})
			s.create(ns)
			s.createLabelled(account, map[string]string{labelCycle: "true"})
			s.createLabelled(database, map[string]string{labelCycle: "true"})
			s.createLabelled(credentials, map[string]string{labelCredentials: "true"})
			test.play(s)
			NewWithT(t).Expect(judge(s.history, s.changes, nil)).To(And(HaveField("Wrongful", HaveLen(test.wrongful)), HaveField("Deadlocked", HaveLen(test.deadlocked))))
		})
	}
}

func TestOnlyADeleteThatPassedWithoutAnAnswerCountsAsUnasked(t *testing.T) {
	line := func(name, code, webhook string) string {
		return `{"objectRef":{"resource":"secrets","namespace":"n","name":"` + name + `"},"responseStatus":{"code":` + code +
			`},"annotations":{"failed-open.mutation.webhook.admission.k8s.io/round_0_index_2":"` + webhook + "\"}}\n"
	}
	log := line("passed", "200", "protect.belay.dev") + line("refused", "500", "protect.belay.dev") + line("other", "200", "deletion.belay.dev") + `{"objectRef":`
	NewWithT(t).Expect(unaskedIn([]byte(log))).To(Equal(map[ref]bool{{"Secret", "n", "passed"}: true}))
}
