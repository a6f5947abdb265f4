package provider

import (
	"time"

	"github.com/sluice/sluice"
)

// docs/providers.md gives the evidence for these figures, and says which are unverified.
var (
	groq = &Provider{
		Name: "groq", BaseURL: "https://api.groq.com",
		BaseURLVar: "GROQ_BASE_URL", KeyVars: []string{"GROQ_API_KEY"},
		hosts: []string{"api.groq.com"}, root: "/openai/v1", API: Chat,
		requestsPer: day, cacheIsFree: true,
		batch: GroqBatches,
	}
	openAI = &Provider{
		Name: "openai", BaseURL: "https://api.openai.com/v1",
		BaseURLVar: "OPENAI_BASE_URL", KeyVars: []string{"OPENAI_API_KEY"},
		Charging: sluice.Charging{Basis: sluice.PromptOrCap, Kept: true},
		hosts:    []string{"api.openai.com"}, API: Chat,
		batch: OpenAIBatches,
	}
	azure = &Provider{
		Name:       "azure",
		BaseURLVar: "AZURE_OPENAI_ENDPOINT", KeyVars: []string{"AZURE_OPENAI_API_KEY"},
		Charging:  sluice.Charging{Kept: true},
		hosts:     []string{"openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com"},
		keyHeader: "Api-Key", root: "/openai/v1", API: Chat,
		batch: AzureBatches,
	}
	anthropic = &Provider{
		Name: "anthropic", BaseURL: "https://api.anthropic.com",
		BaseURLVar: "ANTHROPIC_BASE_URL", KeyVars: []string{"ANTHROPIC_API_KEY"},
		Charging:  sluice.Charging{Basis: sluice.PromptOnly},
		hosts:     []string{"api.anthropic.com"},
		keyHeader: "X-Api-Key", root: "/v1", API: Messages,
		cacheIsFree: true, batch: AnthropicBatches,
	}
	gemini = &Provider{
		Name: "gemini", BaseURL: "https://generativelanguage.googleapis.com",
		BaseURLVar: "GOOGLE_GEMINI_BASE_URL", KeyVars: []string{"GOOGLE_API_KEY", "GEMINI_API_KEY"},
		Charging:  sluice.Charging{Basis: sluice.PromptOnly},
		hosts:     []string{"generativelanguage.googleapis.com"},
		keyHeader: "X-Goog-Api-Key", root: "/v1beta", API: Gemini,
	}
	openRouter = &Provider{
		Name: "openrouter", BaseURL: "https://openrouter.ai/api/v1", KeyVars: []string{"OPENROUTER_API_KEY"},
		hosts: []string{"openrouter.ai"}, API: Chat,
		plainPer: time.Minute, numericCodes: true, StatesCost: true,
	}
	mistral = &Provider{
		Name: "mistral", BaseURL: "https://api.mistral.ai", KeyVars: []string{"MISTRAL_API_KEY"},
		hosts: []string{"api.mistral.ai"}, root: "/v1", API: Chat,
		flatErrors: true,
	}
	cerebras = &Provider{
		Name: "cerebras", BaseURL: "https://api.cerebras.ai",
		BaseURLVar: "CEREBRAS_BASE_URL", KeyVars: []string{"CEREBRAS_API_KEY"},
		hosts: []string{"api.cerebras.ai"}, root: "/v1", API: Chat,
		flatErrors: true,
	}
	together = &Provider{
		Name: "together", BaseURL: "https://api.together.ai/v1",
		BaseURLVar: "TOGETHER_BASE_URL", KeyVars: []string{"TOGETHER_API_KEY"},
		hosts: []string{"api.together.ai", "api.together.xyz"}, API: Chat,
		plainPer: time.Second,
	}
	deepSeek = &Provider{
		Name: "deepseek", BaseURL: "https://api.deepseek.com", KeyVars: []string{"DEEPSEEK_API_KEY"},
		hosts: []string{"api.deepseek.com"}, API: Chat,
	}
	xAI = &Provider{
		Name: "xai", BaseURL: "https://api.x.ai/v1", KeyVars: []string{"XAI_API_KEY"},
		hosts: []string{"api.x.ai"}, API: Chat,
	}
	fireworks = &Provider{
		Name: "fireworks", BaseURL: "https://api.fireworks.ai/inference/v1", KeyVars: []string{"FIREWORKS_API_KEY"},
		hosts: []string{"api.fireworks.ai"}, API: Chat,
	}
	ollama = &Provider{
		Name: "ollama", BaseURL: "http://localhost:" + ollamaPort,
		BaseURLVar: "OLLAMA_HOST", KeyVars: []string{"OLLAMA_API_KEY"}, Local: true,
		hosts: []string{"ollama.com"}, root: "/v1", API: Chat,
	}
	// generic stands for any server that is not in the table.
	generic = &Provider{Name: Generic, API: Chat}

	table = []*Provider{
		groq, openAI, azure, anthropic, gemini, openRouter, mistral, cerebras, together,
		deepSeek, xAI, fireworks, ollama,
	}
)
