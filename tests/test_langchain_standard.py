"""LangChain's own suites for chat models, on the default model."""

from langchain_tests.integration_tests import ChatModelIntegrationTests
from langchain_tests.unit_tests import ChatModelUnitTests

from hdgist.loading.checkpoint import DEFAULT_FOLDER
from langchain_hdgist import ChatHDGist


class Features:
    has_tool_calling = has_tool_choice = has_structured_output = supports_json_mode = True

    @property
    def chat_model_class(self):
        return ChatHDGist

    @property
    def chat_model_params(self):
        return {"model": "default"}


class TestUnit(Features, ChatModelUnitTests):
    pass


class TestIntegration(Features, ChatModelIntegrationTests):
    @property
    def model_override_value(self):
        return str(DEFAULT_FOLDER)

    @property
    def supported_usage_metadata_details(self):
        return {"invoke": ["cache_read_input"], "stream": ["cache_read_input"]}

    def invoke_with_cache_read_input(self, *, stream=False):
        model = ChatHDGist(max_tokens=4)
        model.invoke("Say hello.")
        if not stream:
            return model.invoke("Say hello.")
        first, *rest = model.stream("Say hello.")
        return sum(rest, first)
