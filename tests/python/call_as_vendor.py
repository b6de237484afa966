"""Makes one query with a vendor's own client, to a mock on loopback, and prints what it read.

Usage: call_as_vendor.py NAME URL KEY QUERY. The caller compares the request with its own.
"""

import json
import sys

NAME, URL, KEY, QUERY = sys.argv[1:]
VECTOR = [1.0, 0.0]


def openai():
    from openai import OpenAI

    reply = OpenAI(base_url=URL, api_key=KEY).embeddings.create(
        model="m", input=[QUERY], dimensions=2, encoding_format="float"
    )
    return reply.data[0].embedding


def gemini():
    from google import genai

    client = genai.Client(api_key=KEY, http_options={"base_url": URL.removesuffix("/v1"), "api_version": "v1"})
    reply = client.models.embed_content(model="m", contents=[QUERY], config={"output_dimensionality": 2})
    return reply.embeddings[0].values


def ollama():
    from ollama import Client

    return Client(URL).embed(model="m", input=[QUERY], dimensions=2, truncate=False).embeddings[0]


def colbert():
    import dspy

    dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=False)
    return [[str(it.pid), it.long_text] for it in dspy.ColBERTv2(URL)(QUERY, k=2)]


def qdrant():
    from qdrant_client import QdrantClient, models

    only = models.Filter(must=[models.FieldCondition(key="year", match=models.MatchValue(value=2020))])
    client = QdrantClient(URL, api_key=KEY, check_compatibility=False)
    reply = client.query_points("docs", VECTOR, using="body", query_filter=only, limit=2)
    return [[str(it.id), it.payload["text"]] for it in reply.points]


def pinecone():
    from pinecone import Pinecone

    reply = Pinecone(api_key=KEY, host=URL).index(host=URL).query(
        top_k=2, vector=VECTOR, namespace="team", filter={"year": 2020}, include_metadata=True
    )
    return [[it.id, it.metadata["text"]] for it in reply.matches]


def pinecone_documents():
    from pinecone import DenseVectorQuery, Pinecone

    reply = Pinecone(api_key=KEY, host=URL).index(host=URL).documents.search(
        namespace="team",
        top_k=2,
        score_by=[DenseVectorQuery(field="body", values=VECTOR)],
        include_fields=["text", "source"],
        filter={"year": 2020},
    )
    return [[document.id, document["text"]] for document in reply.matches]


def marqo():
    from marqo import Client

    index = Client(URL, api_key=KEY).index("docs")
    reply = index.search(QUERY, limit=2, filter_string="year:2020", show_highlights=False)
    return [[it["_id"], it["text"]] for it in reply["hits"]]


def exa():
    from exa_py import Exa

    reply = Exa(KEY, base_url=URL).search(QUERY, num_results=2, contents={"text": {"max_characters": 10000}})
    return [[it.url, it.text] for it in reply.results]


print(json.dumps(globals()[NAME]()))
